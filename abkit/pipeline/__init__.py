"""The steps that both scripts share: load an experiment, then make its calls or read them."""
