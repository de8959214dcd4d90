_target_: drivegen.datamodules.sources.drive.Drives
root: ???  # a video, a folder of images, or a folder of such drives; each may have drive.json, poses.csv, boxes.csv
every_s: 0.5  # the time from one scene to the next
rate_hz: null  # images a second, for folders whose drive.json and poses.csv do not say
