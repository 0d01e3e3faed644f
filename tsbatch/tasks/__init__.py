"""Forecasting and scoring, as rounds of jobs for an engine."""
