"""The backend that is made of plain tensor operations."""
