"""Run experiments on live traffic."""
