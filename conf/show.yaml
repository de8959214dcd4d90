defaults:
  - command
  - _self_

data: ???  # a folder made by `drivegen prepare`
generated: null  # a dataset from `drivegen generate`, or a list of them, to play beside it
results: null  # a folder from `drivegen evaluate` or `drivegen score`: its plans are drawn, worst first
scenes: 24
tokens: null  # a list of the scenes to show, in place of a number of them
overlay: true  # draws boxes and lanes over the clips
