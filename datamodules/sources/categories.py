"""What Argoverse 1 and 2, KITTI and our own Kind call things."""

from drivegen.datamodules.scene.log import Kind

_NAMES = {
    Kind.VEHICLE: "vehicle regular_vehicle large_vehicle emergency_vehicle railed_vehicle car van tram bus school_bus "
    "articulated_bus truck box_truck truck_cab trailer vehicular_trailer",
    Kind.PEDESTRIAN: "pedestrian person person_sitting official_signaler stroller wheelchair dog animal other_mover",
    # As in nuPlan, whatever is ridden.
    Kind.BICYCLE: "bicycle bicyclist cyclist motorcycle motorcyclist moped wheeled_device wheeled_rider",
    Kind.TRAFFIC_CONE: "traffic_cone construction_cone construction_barrel",
    Kind.BARRIER: "barrier bollard",
    Kind.CZONE_SIGN: "czone_sign message_board_trailer mobile_pedestrian_crossing_sign mobile_pedestrian_sign "
    "traffic_light_trailer",
    Kind.GENERIC_OBJECT: "generic_object on_road_obstacle sign stop_sign misc unknown",
}
_KINDS = {name: kind for kind, names in _NAMES.items() for name in names.split()}


def kind_of(category: str) -> Kind | None:
    return _KINDS.get(category.lower().replace(" ", "_"))
