"""The threat model: the masks, image transforms and pipelines of a removal, and their distributions."""
