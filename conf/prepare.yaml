defaults:
  - command
  - source: openscene
  - _self_

clips: false
workers: null  # processes; null is one a core
