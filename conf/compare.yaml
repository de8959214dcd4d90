defaults:
  - command
  - _self_

# A result folder, a sweep or any folder that holds results, or a CSV file of the devkit; or a list of them, [A,B].
# Runs that differ only in seed are grouped. To name and group by hand: "results={ours:[A,B],theirs:C.csv}"
results: ???
baseline: null  # a name from the table, or the path of one of its results; null is the first
data: auto  # a dataset that gives each scene's drive; auto takes the drives from a result folder
subset: false  # true compares results of different scenes on those that all share
changes: 5  # how many of the scenes that changed most are printed; changes.csv has all
