"""Native models of version 2, which the default model is. docs/model.md describes them."""
