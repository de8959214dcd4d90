_target_: drivegen.datamodules.sources.openscene.OpenScene
root: ???  # $OPENSCENE_DATA_ROOT: holds navsim_logs/ and sensor_blobs/
split: test
maps: null  # nuPlan's maps; null is <root>/maps
filter: null  # a NAVSIM scene filter, such as navtest.yaml
subset: false  # true goes on without those of the filter's logs that are missing
