# Prometheus rules for `tsbatch watch`. See docs/watch.md for the scrape job that they expect.
groups:
  - name: tsbatch
    rules:
      # last_over_time keeps an alert firing while watch restarts, and still resolves it at once.
      # A series' own label `severity` is copied, or the one below would make two alerts alike.
      - alert: TsbatchIncident
        expr: >-
          label_replace(last_over_time(tsbatch_incident_open[5m]) == 1,
          "exported_severity", "$1", "severity", "(.+)")
        labels:
          severity: warning
        annotations:
          summary: A watched series is abnormal or missing.
          description: Its tsbatch_incident_reason says how, and its tsbatch_severity how much.

      - alert: TsbatchWatchStale
        expr: >-
          time() - tsbatch_watch_last_success_timestamp_seconds > 120
          or up{job="tsbatch-watch"} == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: tsbatch watch at {{ $labels.instance }} is not scoring new points.
          description: It is down, cannot poll, or is still catching up. Its log says which.
