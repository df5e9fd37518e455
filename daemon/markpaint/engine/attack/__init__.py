"""The attack: one projected gradient descent (PGD) loop, and each method as a configuration of it."""
