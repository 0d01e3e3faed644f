"""Generated series: all that the bundled model has ever seen."""
