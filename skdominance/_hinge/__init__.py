"""A compiled SMO solver for hinge-loss SVMs."""
