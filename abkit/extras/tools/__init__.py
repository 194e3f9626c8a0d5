"""Tools that a model is offered, calls in a history, and scoring the calls that it makes."""
