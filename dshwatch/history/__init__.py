"""What dshwatch keeps: the mirror, backups, checkpoints, known losses and the audit record."""
