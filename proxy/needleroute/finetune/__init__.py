"""`needleroute finetune`: adapts the models to a user's own tools."""
