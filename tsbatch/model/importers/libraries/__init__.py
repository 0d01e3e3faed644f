"""The models of forecasting libraries, rebuilt as graphs from their weights and settings."""
