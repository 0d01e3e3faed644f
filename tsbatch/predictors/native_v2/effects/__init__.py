"""What covariates and holidays add to a series, learnt from its own past.

The series and each term of the covariates lose their recent average at this time of the week, and
then their recent level. What is left of the series is regressed on what is left of the terms. The
rest of the model sees the series less these effects, and they are added back to its forecasts.
"""
