"""The backend that is one fused Triton kernel."""
