"""Cross-validate one candidate: by cloning it, or on cached preprocessed folds."""
