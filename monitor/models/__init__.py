"""The model's side: adapters, predictors and the serving client."""
