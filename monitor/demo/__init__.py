"""The demo: a real daemon, fed by a scikit-learn model on real flights."""
