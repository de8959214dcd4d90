"""Colours the pixels that `casting` has found. Everything is in the frame of the sensor's foot, in linear RGB."""

import math
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from drivegen.datamodules.jit import kernel
from drivegen.datamodules.rendering.casting import NOTHING, TOP_FACE, Label, Rays, Surface
from drivegen.datamodules.rendering.ground import GROUND_LABELS, Ground, lamplight_at, material_at
from drivegen.datamodules.rendering.sky import Color, Sky
from drivegen.datamodules.scene.geometry import cos_sin
from drivegen.datamodules.tables import Row, Table

BLACK, GLASS, TYRE = (0.0, 0.0, 0.0), (0.03, 0.04, 0.06), (0.012, 0.012, 0.012)
LAMPLIGHT, LIT_WINDOW = (1.0, 0.82, 0.55), (0.75, 0.55, 0.22)
RED, GREEN = (1.0, 0.015, 0.01), (0.01, 1.0, 0.25)
STOREY_M, WINDOW_SPACING_M = 3.0, 2.6
HEADLIGHT_REACH_M = 22.0


class Buffers(NamedTuple):
    """[columns, rows]"""

    hits: Table
    reflections: Table
    shaded: np.ndarray


@kernel
def shade(
    rays: Rays, solids: Table, ground: Ground, sky: Sky, buffers: Buffers, pixels: np.ndarray, labels: np.ndarray
) -> None:
    """Fill `pixels` [columns, rows, 3] and `labels` [columns, rows]."""
    for column in range(pixels.shape[0]):
        dx, dy = rays.directions[column, 0], rays.directions[column, 1]
        run = math.sqrt(dx * dx + dy * dy)
        for row in range(pixels.shape[1]):
            slope, hit = rays.top_slope - row * rays.slope_step, buffers.hits[column, row]
            if hit.solid != NOTHING:
                color = _solid_color(
                    solids[hit.solid], hit, ground, sky, hit.t * dx, hit.t * dy, rays.height + hit.t * slope
                )
                color, label = _hazed(color, sky, hit.t * run), solids[hit.solid].label
            elif slope >= 0:
                color, label = _sky_color(sky, dx / run, dy / run, slope / run), Label.SKY.value
            else:
                t = -rays.height / slope
                material = material_at(ground, t * dx, t * dy)
                sunlit = 0.0 if buffers.shaded[column, row] else max(sky.sun[2], 0.0)
                albedo = (ground.colors[material, 0], ground.colors[material, 1], ground.colors[material, 2])
                color, label = _times(albedo, _light(ground, sky, t * dx, t * dy, 0.0, sunlit)), GROUND_LABELS[material]
                if sky.wetness and label != Label.GRASS.value:
                    color = _wet(color, solids, buffers.reflections[column, row], rays, ground, sky, dx, dy, slope)
                color = _hazed(color, sky, t * run)
            labels[column, row] = label
            # A square root is near enough to sRGB's curve.
            pixels[column, row, 0] = math.sqrt(min(np.float32(color[0]), np.float32(1))) * 255
            pixels[column, row, 1] = math.sqrt(min(np.float32(color[1]), np.float32(1))) * 255
            pixels[column, row, 2] = math.sqrt(min(np.float32(color[2]), np.float32(1))) * 255


@register_jitable
def _plus(a: Color, b: Color, weight: float) -> Color:
    return a[0] + weight * b[0], a[1] + weight * b[1], a[2] + weight * b[2]


@register_jitable
def _times(a: Color, b: Color) -> Color:
    return a[0] * b[0], a[1] * b[1], a[2] * b[2]


@register_jitable
def _mix(a: Color, b: Color, share: float) -> Color:
    return _plus(_plus(a, a, -share), b, share)


@register_jitable
def _hazed(color: Color, sky: Sky, distance: float) -> Color:
    return _mix(color, sky.horizon, distance / (distance + sky.sight_m))


@register_jitable
def _sky_color(sky: Sky, x: float, y: float, rise: float) -> Color:
    towards_sun = (x * sky.sun[0] + y * sky.sun[1] + rise * sky.sun[2]) / math.sqrt(1 + rise * rise)
    # A bright disc, in a wide glow.
    glow = 0.0012 / (1.0003 - towards_sun) + 0.02 / (1.08 - towards_sun)
    return _plus(_mix(sky.horizon, sky.zenith, rise / (rise + 0.22)), sky.sunlight, glow)


@register_jitable
def _light(ground: Ground, sky: Sky, x: float, y: float, z: float, sunlit: float) -> Color:
    light = _plus(sky.ambient, sky.sunlight, sunlit)
    if not sky.lamps:
        return light
    # The car's own headlights: a cone that fades with distance.
    width = 0.4 * x + 0.8
    beam = max(1 - (y / width) ** 2, 0.0) * min(x / 5, 1.0) / (1 + (x / HEADLIGHT_REACH_M) ** 4) if x > 0 else 0.0
    return _plus(light, LAMPLIGHT, sky.lamps * (lamplight_at(ground, x, y) + beam) / (1 + 0.12 * z * z))


@register_jitable
def _wet(
    color: Color, solids: Table, hit: Row, rays: Rays, ground: Ground, sky: Sky, dx: float, dy: float, slope: float
) -> Color:
    """A wet road is darker, and mirrors more the flatter it is seen."""
    mirrored = _mix(sky.horizon, sky.zenith, -slope / (0.22 - slope))
    if hit.solid != NOTHING:
        mirrored = _solid_color(
            solids[hit.solid], hit, ground, sky, hit.t * dx, hit.t * dy, -rays.height - hit.t * slope
        )
    return _plus(_plus(BLACK, color, 0.55), mirrored, 0.04 + 0.36 / (1 - 7 * slope))


@register_jitable
def _solid_color(solid: Row, hit: Row, ground: Ground, sky: Sky, x: float, y: float, z: float) -> Color:
    facing = sky.sun[2]
    albedo, glow = (float(solid.red), float(solid.green), float(solid.blue)), BLACK
    if hit.face != TOP_FACE:
        cos, sin = cos_sin(solid.heading)
        facing = cos * sky.sun[0] + sin * sky.sun[1] if hit.face < 2 else cos * sky.sun[1] - sin * sky.sun[0]
        facing *= 1 - 2 * (hit.face & 1)
        albedo, glow = _paint(solid, hit.face, float(hit.across), z, albedo, sky.lamps)
    elif z < solid.top - 0.01:
        facing = 0.0
    if solid.surface == Surface.LAMP.value:
        glow = _plus(BLACK, LAMPLIGHT, 3 * sky.lamps)
    # Ends and sides differ a little even in flat light, so that shapes stay readable.
    lit = _times(albedo, _light(ground, sky, x, y, z, max(facing, 0.0)))
    return _plus(glow, lit, 0.8 if hit.face in (2, 3) else 1.0)


@register_jitable
def _paint(solid: Row, face: int, across: float, z: float, base: Color, lamps: float) -> tuple[Color, Color]:
    """The colour of a place on an upright face, and the light that it gives off."""
    from_edge = (solid.width if face < 2 else solid.length) / 2 - abs(across)
    up = (z - solid.bottom) / (solid.top - solid.bottom)
    if solid.surface == Surface.CAR_BODY.value:
        if face < 2 and from_edge < 0.42 and 0.6 < up < 0.88:
            return (
                (GLASS, _plus(BLACK, RED, 0.25 + 0.7 * lamps))
                if face
                else ((0.8, 0.8, 0.7), _plus(BLACK, LAMPLIGHT, 3 * lamps))
            )
        if up < 0.24 or (face >= 2 and (from_edge - 0.85) ** 2 + (z - 0.3) ** 2 < 0.14):
            return TYRE, BLACK
    elif solid.surface == Surface.CAR_CABIN.value and from_edge > 0.14 and 0.1 < up < 0.85:
        return GLASS, BLACK
    elif solid.surface == Surface.BUILDING.value and from_edge > 0.7 and solid.top - z > 0.7:
        bay, storey = math.floor(across / WINDOW_SPACING_M), math.floor(z / STOREY_M)
        if 0.25 < across / WINDOW_SPACING_M - bay < 0.75 and 0.35 < z / STOREY_M - storey < 0.8:
            is_lit = (bay * 7 + storey * 13 + face * 5 + int(solid.top * 97)) % 11 < 4
            return (0.06, 0.09, 0.14), _plus(BLACK, LIT_WINDOW, lamps * is_lit)
    elif solid.surface == Surface.FOLIAGE.value:
        return _plus(BLACK, base, 0.7 + 0.1 * ((math.floor(across * 2.5) * 5 + math.floor(z * 2.5) ** 2) % 7)), BLACK
    elif face == 1 and from_edge > 0.1:
        if solid.surface == Surface.RED_LIGHT.value and 0.45 < up < 0.94:
            return BLACK, RED
        if solid.surface == Surface.GREEN_LIGHT.value and 0.06 < up < 0.55:
            return BLACK, GREEN
    return base, BLACK
