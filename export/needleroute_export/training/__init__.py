"""Training, shared by the shipped models and `needleroute finetune`."""
