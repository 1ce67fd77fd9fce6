"""Every class and function that NAVSIM's pickles may name. None of them is ever imported."""

_ACTORS = "nuplan.common.actor_state"
_MAPS = "nuplan.common.maps.maps_datatypes"
_SIMULATION = "nuplan.planning.simulation"
_CACHING = "navsim.planning.metric_caching"
_PDM = "navsim.planning.simulation.planner.pdm_planner"

TRAJECTORY = "navsim.common.dataclasses.Trajectory"
SAMPLING = f"{_SIMULATION}.trajectory.trajectory_sampling.TrajectorySampling"

_METRIC_CACHE = (
    TRAJECTORY,
    SAMPLING,
    f"{_CACHING}.metric_cache.MetricCache",
    f"{_CACHING}.metric_cache.MapParameters",
    f"{_CACHING}.train_metric_chache.MetricCache",  # iPad's and DrivoR's, spelt so.
    "navsim.common.enums.SceneFrameType",
    f"{_PDM}.observation.pdm_observation.PDMObservation",
    f"{_PDM}.observation.pdm_occupancy_map.PDMDrivableMap",
    f"{_PDM}.observation.pdm_occupancy_map.PDMOccupancyMap",
    f"{_PDM}.utils.pdm_path.PDMPath",
    f"{_ACTORS}.agent.Agent",
    f"{_ACTORS}.agent_state.AgentState",
    f"{_ACTORS}.car_footprint.CarFootprint",
    f"{_ACTORS}.dynamic_car_state.DynamicCarState",
    f"{_ACTORS}.ego_state.EgoState",
    f"{_ACTORS}.oriented_box.OrientedBox",
    f"{_ACTORS}.scene_object.SceneObjectMetadata",
    f"{_ACTORS}.state_representation.Point2D",
    f"{_ACTORS}.state_representation.ProgressStateSE2",
    f"{_ACTORS}.state_representation.StateSE2",
    f"{_ACTORS}.state_representation.StateVector2D",
    f"{_ACTORS}.state_representation.TimePoint",
    f"{_ACTORS}.static_object.StaticObject",
    f"{_ACTORS}.tracked_objects.TrackedObjects",
    f"{_ACTORS}.tracked_objects_types.TrackedObjectType",
    f"{_ACTORS}.vehicle_parameters.VehicleParameters",
    f"{_ACTORS}.waypoint.Waypoint",
    f"{_MAPS}.SemanticMapLayer",
    f"{_MAPS}.TrafficLightStatusData",
    f"{_MAPS}.TrafficLightStatusType",
    f"{_MAPS}.TrafficLightStatuses",
    f"{_SIMULATION}.observation.observation_type.DetectionsTracks",
    f"{_SIMULATION}.trajectory.interpolated_trajectory.InterpolatedTrajectory",
    f"{_SIMULATION}.trajectory.predicted_trajectory.PredictedTrajectory",
    "builtins.getattr",  # How some releases of Python 3.11 name a member of an enum.
    "pathlib.PosixPath",
    "pathlib.WindowsPath",
    "pathlib._local.PosixPath",
    "pathlib._local.WindowsPath",
    "shapely.io.from_wkb",
)
METRIC_CACHE = frozenset(_METRIC_CACHE)
BY_CLASS = {name.rpartition(".")[2]: name for name in reversed(_METRIC_CACHE)}
