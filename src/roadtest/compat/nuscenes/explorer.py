"""Listing and drawing."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from roadtest.base.arrays import F64, Array
from roadtest.base.files import reading
from roadtest.compat.errors import UsageError
from roadtest.compat.nuscenes.utils.data_classes import Box, LidarPointCloud, RadarPointCloud
from roadtest.compat.nuscenes.utils.geometry_utils import BoxVisibility, view_points
from roadtest.geometry.camera import project
from roadtest.report import sensors as drawing
from roadtest.sensors import frames
from roadtest.sensors.dataset import Sample
from roadtest.sensors.readings import Frame, Reading

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from roadtest.compat.nuscenes.nuscenes import NuScenes

_LABEL_OPTIONS = (
    *("show_lidarseg", "show_panoptic", "lidarseg_preds_bin_path"),
    *("show_lidarseg_legend", "filter_lidarseg_labels"),
)
_FROM_ABOVE = np.eye(4)


class NuScenesExplorer:
    """Pictures and lists have the devkit's content, in roadtest's layout."""

    def __init__(self, nusc: NuScenes) -> None:
        self.nusc = nusc

    def get_color(self, category_name: str) -> tuple[int, int, int]:
        return self.nusc.colormap[category_name]

    def list_categories(self) -> None:
        sizes: dict[str, list[list[float]]] = {}
        for annotation in self.nusc.sample_annotation:
            sizes.setdefault(annotation["category_name"], []).append(annotation["size"].copy())
        for name, wlh in sorted(sizes.items()):
            figures = zip(("width", "length", "height"), np.mean(wlh, axis=0), np.std(wlh, axis=0))
            spreads = (f"{side} {mean:5.2f} ± {spread:.2f}" for side, mean, spread in figures)
            print(f"{name:38}{len(wlh):9,}", *spreads, sep="   ")

    def list_attributes(self) -> None:
        used = (token for each in self.nusc.sample_annotation for token in each["attribute_tokens"])
        names = Counter(self.nusc.get("attribute", token)["name"] for token in used)
        for name, count in sorted(names.items()):
            print(f"{name}: {count}")

    def list_scenes(self) -> None:
        for scene in self.nusc.scene:
            place = self.nusc.get("log", scene["log_token"])["location"]
            print(
                f"{scene['name']}, {scene['nbr_samples']} samples, {place}:", scene["description"]
            )

    def list_sample(self, sample_token: str) -> None:
        sample = self._sample(sample_token)
        print(f"Sample {sample_token} of {sample.scene}")
        for data in sample.values():
            print(f"sample_data {data.token}: {data.channel}, {data.modality}")
        for token in sample.record["anns"]:
            print(f"sample_annotation {token}: {self.nusc.get_box(token).name}")

    def map_pointcloud_to_image(
        self,
        pointsensor_token: str,
        camera_token: str,
        min_dist: float = 1.0,
        render_intensity: bool = False,
        **labels: Any,
    ) -> tuple[F64, Array, Any]:
        """(3, N) pixels over ones, each point's depth or shade, and the PIL image."""
        from PIL import Image

        _refuse(labels)
        scanner, camera = self._reading(pointsensor_token), self._reading(camera_token)
        is_lidar, get = scanner.modality == "lidar", self.nusc.get
        if render_intensity and not is_lidar:
            raise UsageError(f"{scanner.channel} measures no intensity. Choose a lidar.")
        cloud = (LidarPointCloud if is_lidar else RadarPointCloud).from_file(scanner.path)
        # The devkit rounds to float32 after each step, which moves points by up to 0.1 mm.
        for step in (frames.ego_from_sensor, frames.global_from_ego):
            pose = step(get, scanner.record)
            cloud.rotate(pose.rotation)
            cloud.translate(pose.translation_m)
        for step in (frames.global_from_ego, frames.ego_from_sensor):
            pose = step(get, camera.record)
            cloud.translate(-pose.translation_m)
            cloud.rotate(pose.rotation.T)
        with reading(camera.path):
            image = Image.open(camera.path)
            image.load()  # Closes the file.
        pixels, seen = project(cloud.points[:3].T, camera.intrinsic, image.size, nearest_m=min_dist)
        shade = cloud.points[3 if render_intensity else 2]
        if render_intensity:
            shade = (((shade - shade.min()) / np.ptp(shade)) ** 0.1 - 0.5).clip(0)
        return np.vstack([pixels[seen].T, np.ones(seen.sum())]), shade[seen], image

    def render_pointcloud_in_image(
        self,
        sample_token: str,
        dot_size: int = 5,
        pointsensor_channel: str = "LIDAR_TOP",
        camera_channel: str = "CAM_FRONT",
        out_path: str | None = None,
        render_intensity: bool = False,
        *,
        ax: Axes | None = None,
        verbose: bool = True,
        **labels: Any,
    ) -> None:
        sample = self._sample(sample_token)
        scanner, camera = sample[pointsensor_channel], sample[camera_channel]
        pixels, shade, _ = self.map_pointcloud_to_image(
            scanner.token, camera.token, render_intensity=render_intensity, **labels
        )
        ax = ax or _figure(12, 7).add_subplot()
        drawing.draw_image(ax, camera)
        ax.scatter(pixels[0], pixels[1], c=shade, s=dot_size)
        _finish(ax, out_path, verbose)

    def render_sample(
        self,
        token: str,
        box_vis_level: BoxVisibility = BoxVisibility.ANY,
        nsweeps: int = 1,
        out_path: str | None = None,
        *,
        verbose: bool = True,
        **labels: Any,
    ) -> None:
        _refuse(labels)
        sample = self._sample(token)
        above, cameras = drawing.lay_out(_figure(9, 9), sample)
        scanners = [*sample.of("lidar"), *sample.of("radar")]
        if scanners:
            self._draw_scans(above, scanners, nsweeps, 40, level=True, on_map=True, with_anns=True)
        for ax, camera in cameras:
            self.render_sample_data(camera.token, True, box_vis_level, ax=ax, verbose=False)
        _finish(above, out_path, verbose)

    def render_sample_data(
        self,
        sample_data_token: str,
        with_anns: bool = True,
        box_vis_level: BoxVisibility = BoxVisibility.ANY,
        axes_limit: float = 40,
        ax: Axes | None = None,
        nsweeps: int = 1,
        out_path: str | None = None,
        underlay_map: bool = True,
        use_flat_vehicle_coordinates: bool = True,
        *,
        verbose: bool = True,
        **labels: Any,
    ) -> None:
        _refuse(labels)
        data, level = self._reading(sample_data_token), use_flat_vehicle_coordinates
        ax = ax or _figure(9, 9).add_subplot()
        if data.modality != "camera":
            self._draw_scans(ax, [data], nsweeps, axes_limit, level, underlay_map, with_anns)
            ax.set_title(data.channel)
        else:
            drawing.draw_image(ax, data)
            if with_anns:
                boxes = self.nusc.get_sample_data(data.token, box_vis_level)[1]
                self._draw_boxes(ax, boxes, data.intrinsic, normalize=True)
        _finish(ax, out_path, verbose)

    def render_ego_centric_map(
        self, sample_data_token: str, axes_limit: float = 40, ax: Axes | None = None
    ) -> None:
        ax = ax or _figure(9, 9).add_subplot()
        self._draw_map(ax, self._reading(sample_data_token), "level", axes_limit)

    def render_annotation(
        self,
        anntoken: str,
        margin: float = 10,
        view: Array = _FROM_ABOVE,
        box_vis_level: BoxVisibility = BoxVisibility.ANY,
        out_path: str | None = None,
        extra_info: bool = False,
    ) -> None:
        annotation = self.nusc.get("sample_annotation", anntoken)
        sample = self._sample(annotation["sample_token"])

        def seen_by(data: Reading) -> list[Box]:
            return self.nusc.get_sample_data(data.token, box_vis_level, [anntoken])[1]

        camera = next(filter(seen_by, sample.of("camera")), None)
        if camera is None:
            raise UsageError(f"No camera sees annotation {anntoken}. Try a looser box_vis_level.")
        above, front = _figure(18, 7).subplots(1, 2)
        lidar = sample["LIDAR_TOP"]
        x, y, _ = view_points(seen_by(lidar)[0].corners(), view, normalize=False)
        limits = [(side.min() - margin, side.max() + margin) for side in (x, y)]
        LidarPointCloud.from_file(lidar.path).render_height(above, view, limits[0], limits[1])
        self._draw_boxes(above, seen_by(lidar), view)
        facts = ("category_name", "size", "num_lidar_pts", "num_radar_pts") if extra_info else ()
        above.set(aspect="equal", title="\n".join(f"{key}: {annotation[key]}" for key in facts))
        drawing.draw_image(front, camera)
        self._draw_boxes(front, seen_by(camera), camera.intrinsic, normalize=True)
        _finish(above, out_path, show=False)

    def render_instance(self, instance_token: str, *args: Any, **options: Any) -> None:
        """`render_annotation` where the object is nearest to the car."""

        def distance_m(token: str) -> float:
            annotation = self.nusc.get("sample_annotation", token)
            ego = self._sample(annotation["sample_token"])["LIDAR_TOP"].global_from("ego")
            return float(np.linalg.norm(ego.translation_m - annotation["translation"]))

        tokens = self.nusc.field2token("sample_annotation", "instance_token", instance_token)
        self.render_annotation(min(tokens, key=distance_m), *args, **options)

    def _sample(self, token: str) -> Sample:
        return Sample(self.nusc.store, self.nusc.get, self.nusc.get("sample", token))

    def _reading(self, token: str) -> Reading:
        return Reading(self.nusc.store, self.nusc.get, token)

    def _draw_scans(
        self,
        ax: Axes,
        scanners: Sequence[Reading],
        sweeps: int,
        range_m: float,
        level: bool,
        on_map: bool,
        with_anns: bool,
    ) -> None:
        origin = self._sample(scanners[0].record["sample_token"]).get("LIDAR_TOP", scanners[0])
        frame: Frame = "level" if level else "sensor"
        if on_map:
            self._draw_map(ax, origin, frame, range_m)
        clouds = [drawing.scan_around(origin, scanner, frame, sweeps) for scanner in scanners]
        drawing.draw_from_above(ax, clouds, range_m)
        if with_anns:
            _, boxes, _ = self.nusc.get_sample_data(
                origin.token, use_flat_vehicle_coordinates=level
            )
            self._draw_boxes(ax, boxes, _FROM_ABOVE)

    def _draw_boxes(
        self, ax: Axes, boxes: Sequence[Box], view: Array, normalize: bool = False
    ) -> None:
        corners = np.array([view_points(box.corners(), view, normalize)[:2].T for box in boxes])
        drawing.draw_boxes(ax, corners, [self.get_color(str(box.name)) for box in boxes])

    def _draw_map(self, ax: Axes, origin: Reading, frame: Frame, range_m: float) -> None:
        record = origin.record
        for table in ("sample", "scene", "log", "map"):
            record = self.nusc.get(table, record[f"{table}_token"])
        if record["filename"]:
            steps_m = np.linspace(-range_m, range_m, 800)
            grid_m = np.stack(np.meshgrid(steps_m, steps_m, 0), axis=-1).reshape(-1, 3)
            x, y, _ = origin.global_from(frame).apply(grid_m).T
            on_road = record["mask"].is_on_mask(x, y).reshape(len(steps_m), -1)
            extent = (-range_m, range_m, -range_m, range_m)
            ax.imshow(on_road, "Greys", vmin=0, vmax=5, origin="lower", extent=extent)


def _refuse(labels: dict[str, Any]) -> None:
    for name, value in labels.items():
        if name not in _LABEL_OPTIONS:
            raise TypeError(f"There is no argument {name!r}.")
        if name in _LABEL_OPTIONS[:3] and value:
            raise NotImplementedError(
                f"roadtest's drop-in for nuscenes-devkit does not draw point labels. Omit {name}."
            )


def _figure(width: float, height: float) -> Any:
    from matplotlib import pyplot

    return pyplot.figure(figsize=(width, height), layout="constrained")


def _finish(ax: Any, out_path: str | None, show: bool) -> None:
    from matplotlib import pyplot

    if out_path is not None:
        ax.figure.savefig(out_path, bbox_inches="tight")
    if show:
        pyplot.show()
