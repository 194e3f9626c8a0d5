"""Read and check the cases, the prompts and the options."""
