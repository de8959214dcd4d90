import json
import shutil
from datetime import UTC, datetime
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from drivegen.datamodules.errors import InputError
from drivegen.datamodules.images import png_bytes
from drivegen.datamodules.preparation import TOKEN
from drivegen.datamodules.scene.log import Kind, Scene
from drivegen.datamodules.scene.planner import ego_history
from drivegen.datamodules.scene.sun import local_time
from drivegen.datamodules.sources import drive_video
from drivegen.datamodules.sources.drive import Drives
from drivegen.datamodules.sources.footage import Weather

BOXES = "frame,track,category,x,y,z,length,width,height,yaw\n"
CAMERA = {"fx": 50, "fy": 50, "cx": 31.5, "cy": 15.5, "translation": [1, 0, 1], "rotation_wxyz": [1, -1, 1, -1]}


def picture(number):
    """Its number in binary, as 8 stripes that survive any codec."""
    return np.tile(np.unpackbits(np.uint8(number)).repeat(8)[:, None] * np.uint8(255), (32, 1, 3))


def number_in(image):
    return int(np.packbits(image.pixels[16, 4::8, 0] > 127)[0])


def write_images(folder, count, **settings):
    folder.mkdir(parents=True)
    for number in range(count):
        (folder / f"image{number}.png").write_bytes(png_bytes(picture(number)))
    (folder / "drive.json").write_text(json.dumps({"rate_hz": 10} | settings))
    return folder


def write_video(path, stamps, codec="libx264", rotation=0, **options):
    """Stamps count 25ths of a second."""
    with av.open(path, "w", options=options) as container:
        stream = container.add_stream(codec, 25, {"g": "20", "bf": "2", "sc_threshold": "1000000000"})
        stream.codec_context.width, stream.codec_context.height = 64, 32
        if rotation:
            stream.set_display_rotation(rotation)
        for number, stamp in enumerate(stamps):
            frame = av.VideoFrame.from_ndarray(picture(number))
            frame.pts, frame.time_base = stamp, Fraction(1, 25)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def write_poses(folder, rows):
    lines = [",".join(map(str, [frame, *row])) for frame, row in enumerate(rows)]
    (folder / "poses.csv").write_text("\n".join(["frame,time_s,x,y,yaw", *lines]))


def read(root, **settings):
    source = Drives(root, **settings)
    (name,) = source.log_names()
    return source.read_log(name)


def scenes_of(recording):
    return [Scene(token, None, recording.log, row) for row, token in enumerate(recording.tokens)]


def test_the_shared_drives_prepare(shared, drivegen):
    arguments = "source=drive", f"source.root={shared / 'drives'}", "clips=false", "workers=1"
    assert "76 scenes of 4 logs" in drivegen("prepare", *arguments, "out=data")


def test_a_box_sits_on_its_car(shared):
    footage = read(shared / "drives/argoverse1-pittsburgh").footage
    boxes = footage.boxes(40)
    ahead = boxes[(boxes["kind"] == Kind.VEHICLE) & (boxes["x"] > 0) & (np.abs(boxes["y"]) < 1.5)]
    car = ahead[ahead["x"].argmin()]
    for least in None, (100, 100):
        pixels, camera, _ = footage.image("front", 40, least)
        center = camera.project(camera.from_ego(np.array([car.x, car.y, car.z])))
        # Where the dark saloon is, in shares of the picture.
        assert center / pixels.shape[1::-1] == pytest.approx([0.52, 0.6], abs=0.02)


def test_images_come_in_natural_order_and_ego_status_is_unknown(tmp_path):
    folder = write_images(tmp_path / "drive", 27)
    (folder / "._image0.png").write_text("left by macOS")
    recording = read(folder)
    assert [number_in(recording.footage.image("front", frame)) for frame in range(27)] == list(range(27))
    assert recording.tokens == ["drive-000016", "drive-000021", "drive-000026"]
    assert recording.map_name is recording.footage.poses is recording.footage.boxes(16) is None
    assert recording.footage.image("left", 0) is None
    assert not any(ego_history(scene).valid.any() or len(scene.future) for scene in scenes_of(recording))
    assert read(folder, every_s=0.3).footage.scene_frames.tolist() == [16, 19, 22, 25]


def test_a_5_hz_drive_on_a_circle_has_2_hz_poses_and_true_motion(tmp_path):
    folder, time = write_images(tmp_path / "drive", 41), np.arange(41) / 5
    radius, speed = 50, 10

    def on_circle(angle):
        return np.column_stack([radius * np.sin(angle), radius * (1 - np.cos(angle)), angle])

    poses = on_circle(2.5 + time * speed / radius)
    poses[:, 2] = np.angle(np.exp(1j * poses[:, 2]))
    write_poses(folder, np.column_stack([time + 100, poses]))
    # A car that keeps beside the ego, 5 m nearer to the centre.
    (folder / "boxes.csv").write_text(BOXES + "".join(f"{frame},007,Car,0,5,1,4,2,2,0\n" for frame in range(41)))
    recording = read(folder)
    for scene, frame in zip(scenes_of(recording), recording.footage.scene_frames, strict=True):
        assert [scene.ego.x, scene.ego.y, scene.ego.heading] == pytest.approx(poses[frame])
        assert len(scene.future) == min(10, (40 - frame) * 2 // 5)
        steps = np.arange(1, len(scene.future) + 1) / 2
        assert scene.future == pytest.approx(on_circle(steps * speed / radius), abs=0.02)
        assert scene.ego.velocity == pytest.approx([speed, 0], abs=0.01)
        assert scene.ego.acceleration == pytest.approx([0, speed**2 / radius], abs=0.1)
        (car,) = scene.sightings
        assert np.hypot(car.velocity_x, car.velocity_y) == pytest.approx(9, abs=0.05)
    assert recording.log.tracks.tolist() == [b"007"]


def test_poses_are_not_made_up_across_a_gap(tmp_path):
    folder = write_images(tmp_path / "drive", 30)
    write_poses(folder, [(frame / 10 + 3 * (frame > 22), frame, 0, 0) for frame in range(30)])
    assert len(scenes_of(read(folder))[0].future) == 1


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.mp4", "libx264"), ("a.mkv", "libx264"), ("a.ts", "libx264"), ("a.avi", "libx264"), ("a.avi", "mpeg4")],
)
def test_a_videos_frames_come_in_any_order(tmp_path, monkeypatch, name, codec):
    monkeypatch.setattr(drive_video, "KEPT_US", 100_000)
    footage = read(write_video(tmp_path / name, range(90), codec)).footage
    assert footage.times_us.tolist() == [40_000 * frame for frame in range(90)]
    order = [*np.random.default_rng(0).permutation(90).tolist(), *range(90)]
    assert [number_in(footage.image("front", frame)) for frame in order] == order


def test_overlapping_clips_decode_a_video_once_and_keep_little(tmp_path, monkeypatch):
    starts, decode = [], drive_video._decoded_from
    monkeypatch.setattr(drive_video, "_decoded_from", lambda *place: starts.append(place) or decode(*place))
    footage = read(write_video(tmp_path / "a.mp4", range(250))).footage
    for now in footage.scene_frames:
        for frame in range(now - 40, now + 1, 3):
            assert number_in(footage.image("front", frame)) == frame
    assert len(starts) == 1
    assert len(footage.pictures._kept) < 80


def test_a_video_keeps_its_uneven_times(tmp_path):
    stamps = np.cumsum([0, *[1, 3, 2] * 10]).tolist()
    assert (read(write_video(tmp_path / "a.mp4", stamps)).footage.times_us / 40_000).tolist() == stamps


def test_a_video_is_scaled_with_its_camera_and_turned_upright(tmp_path):
    (tmp_path / "drive.json").write_text(json.dumps({"camera": CAMERA}))
    pixels, camera, _ = read(write_video(tmp_path / "a.mp4", range(50))).footage.image("front", 1, (16, 16))
    assert pixels.shape == (16, 32, 3)
    assert camera.project(camera.from_ego(np.array([11, -2, 1]))) == pytest.approx([20.5, 7.5])
    turned = read(write_video(tmp_path / "a.mp4", range(50), rotation=90)).footage.image("front", 1).pixels
    assert np.abs(turned - np.rot90(picture(1)).astype(int)).mean() < 5


def test_a_cut_video_is_refused(tmp_path):
    path = write_video(tmp_path / "a.mp4", range(250), movflags="faststart")
    content = path.read_bytes()
    for size in 0, 100, len(content) - 500:
        path.write_bytes(content[:size])
        with pytest.raises(InputError, match=r"a\.mp4: cannot be read as a video"):
            read(path)


def test_a_folder_of_drives_gives_valid_tokens_whatever_their_names(tmp_path):
    for name in "day 1", "day.1", "雨", "x" * 80:
        write_images(tmp_path / name, 17)
    write_images(tmp_path / "short", 16)
    write_video(tmp_path / "day_1.mp4", range(41))
    source = Drives(tmp_path)
    tokens = [token for name in source.log_names() if (log := source.read_log(name)) for token in log.tokens]
    assert len(set(filter(TOKEN.fullmatch, tokens))) == 5
    assert read(tmp_path / "day 1").tokens[0] in tokens
    assert source.check_scenes(tokens) == ["1 drives are too short for a clip (short)"]


@pytest.mark.parametrize(
    "settings",
    [
        {"start_time": "2024-05-01T18:30:00-04:00"},
        {"start_time": "2024-05-01 18:30", "time_zone": "America/New_York"},
        {"start_time": "2024-05-01T22:30:00Z", "time_zone": "America/New_York"},
    ],
)
def test_the_start_time_gives_utc_and_the_local_clock(tmp_path, settings):
    footage = read(write_images(tmp_path / "a", 17, latitude=40, longitude=-80, weather="Rain", **settings)).footage
    assert (footage.is_utc, footage.weather) == (True, Weather.RAIN)
    assert footage.times_us[0] / 1e6 == datetime(2024, 5, 1, 22, 30, tzinfo=UTC).timestamp()
    assert local_time(footage.place, footage.times_us[0] / 1e6).hour == 18


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("drive.json", "{}", "rate of these images is unknown"),
        ("drive.json", "{", "drive.json: cannot be read"),
        ("drive.json", '{"rate": 10}', "the key 'rate'"),
        ("drive.json", '{"rate_hz": 0}', "rate_hz is 0"),
        ("drive.json", '{"latitude": 40}', "no 'longitude'"),
        ("drive.json", '{"start_time": "2024-05-01T18:30"}', "a time with its zone"),
        ("drive.json", '{"weather": "fog"}', "unknown, clear, rain"),
        ("drive.json", json.dumps({"camera": CAMERA | {"translation": [1]}}), "list of 3 numbers"),
        ("poses.csv", "frame,x,y,yaw\n0,0,0,0", "no row for frame 1, 2, 3"),
        ("poses.csv", "frame,x,y,yaw\n0,0,0,0\n0,0,0,0", "line 3: frame cannot be '0'"),
        ("poses.csv", "frame,x,y,yaw\n" + "".join(f"{n},0,0,{2 * n}\n" for n in range(20)), "radians"),
        ("poses.csv", "frame,time_s,x,y,yaw\n" + "".join(f"{n},1,0,0,0\n" for n in range(20)), "line 3: time_s"),
        ("boxes.csv", BOXES + "20,a,car,0,0,0,4,2,2,0", "line 2: frame .* has 20 frames"),
        ("boxes.csv", BOXES + "0,a,kite,0,0,0,4,2,2,0", "line 2: category cannot be 'kite'"),
        ("boxes.csv", BOXES + "0,a,car,0,0,0,4,0,2,0", "line 2: width"),
        ("boxes.csv", BOXES + "0,a,car,0,0,0,4,2,2,0\n" * 2, "line 3: track"),
        ("image0.png", "not a picture", "image0.png: cannot be read as an image"),
        ("image7.png", None, "between image6.png and image8.png"),
        ("preview.mp4", "", "holds images, and also preview.mp4"),
    ],
)
def test_faults_are_named(tmp_path, name, content, message):
    path = write_images(tmp_path / "a", 20) / name
    path.unlink() if content is None else path.write_text(content)
    with pytest.raises(InputError, match=message):
        read(path.parent).footage.check({"front"}, lidar=False)


def test_wrong_roots_and_settings_get_one_line(tmp_path, refusal):
    prepare = "prepare", "source=drive", "source.root=a", "clips=false", "workers=1", "out=data"
    assert "does not exist" in refusal(*prepare)
    write_images(tmp_path / "a", 5)
    assert "no drive lasts" in refusal(*prepare)
    assert "source.every_s is 0" in refusal(*prepare, "source.every_s=0")
    shutil.rmtree(tmp_path / "a")
    (tmp_path / "a").mkdir()
    assert "no images or videos" in refusal(*prepare)


@pytest.mark.parametrize(("suffix", "codec"), [("mkv", "libx264"), ("avi", "mpeg4")])
def test_a_video_shorter_than_its_header_says_is_refused(tmp_path, suffix, codec):
    path = write_video(tmp_path / f"a.{suffix}", range(200), codec)
    assert len(read(path).footage.pictures) == 200
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])
    with pytest.raises(InputError, match="cut short"):
        read(path)


def test_a_yaw_that_is_not_along_the_road_is_refused(tmp_path):
    folder = write_images(tmp_path / "a", 60)
    write_poses(folder, [(frame / 10, frame, 0, 90) for frame in range(60)])
    with pytest.raises(InputError, match="radians"):
        read(folder)


def test_a_phones_pictures_come_upright_and_deep_drives_are_found(tmp_path):
    (folder := tmp_path / "day/run/a").mkdir(parents=True)
    (exif := Image.Exif())[274] = 3
    for number in range(20):
        Image.fromarray(picture(number)[::-1, ::-1]).save(folder / f"{number}.jpg", exif=exif)
    assert number_in(read(tmp_path, rate_hz=10).footage.image("front", 11)) == 11


def test_pictures_must_suit_each_other_and_the_camera(tmp_path):
    footage = read(write_images(tmp_path / "a", 20, camera=CAMERA | {"cx": 64})).footage
    with pytest.raises(InputError, match="one camera"):
        footage.check({"left"}, False)
    with pytest.raises(InputError, match="cx and cy"):
        footage.check({"front"}, False)
    (tmp_path / "a/image7.png").write_bytes(png_bytes(picture(7)[:9]))
    with pytest.raises(InputError, match=r"image7\.png.*one size"):
        footage.check({"front"}, False)


@pytest.mark.parametrize("name", [lambda n: 1_700_000_000 + n / 20, lambda n: n / 20, lambda n: f"cam1.{n}"])
def test_images_named_by_their_time_come_in_its_order(tmp_path, name):
    folder = write_images(tmp_path / "drive", 27)
    for number in range(27):
        (folder / f"image{number}.png").rename(folder / f"{name(number)}.png")
    footage = read(folder).footage
    assert [number_in(footage.image("front", frame)) for frame in range(27)] == list(range(27))
