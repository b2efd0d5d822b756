"""The long-running watcher: file events, schedule, notifiers and systemd."""
