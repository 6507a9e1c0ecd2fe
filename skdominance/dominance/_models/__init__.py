"""The models of DominanceClassifier, and inference with them."""
