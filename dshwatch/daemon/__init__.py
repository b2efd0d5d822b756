"""The long-running watcher: file events, schedule, mirror, notifiers and systemd."""
