"""Files to cases and variants."""
