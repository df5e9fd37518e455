"""The adversarial attack on inpainters and its evaluation: arrays in, arrays and a report out."""
