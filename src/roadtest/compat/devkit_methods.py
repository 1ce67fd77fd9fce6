"""The names of the methods of nuscenes-devkit 1.2.0's classes, so that a gap can be named."""

METHODS = {
    "BitMap": "load_bitmap render",
    "Box": "bottom_corners copy corners render render_cv2 rotate rotation_matrix translate",
    "DetectionBox": "deserialize serialize",
    "DetectionConfig": "deserialize dist_fcn_callable serialize",
    "DetectionEval": "evaluate main render",
    "DetectionMetricData": """
        deserialize max_recall max_recall_ind no_predictions random_md serialize
    """,
    "DetectionMetricDataList": "deserialize get_class_data get_dist_data serialize set",
    "DetectionMetrics": """
        add_label_ap add_label_tp add_runtime deserialize get_label_ap get_label_tp mean_ap
        mean_dist_aps nd_score serialize tp_errors tp_scores
    """,
    "EvalBox": "deserialize ego_dist serialize",
    "EvalBoxes": "add_boxes all deserialize sample_tokens serialize",
    "LidarPointCloud": "from_file nbr_dims",
    "LidarSegPointCloud": "load_labels load_points render",
    "MOTAccumulatorCustom": """
        events merge_event_dataframes new_event_dataframe new_event_dataframe_with_data
    """,
    "MapMask": "_base_mask is_on_mask mask to_pixel_coords transform_matrix",
    "MetricData": "deserialize serialize",
    "NuScenes": """
        _token2ind image_annotations
        __load_table__ __make_reverse_index__ box_velocity field2token get get_box get_boxes
        get_sample_data get_sample_data_path get_sample_lidarseg_stats getind list_attributes
        list_categories list_lidarseg_categories list_panoptic_instances list_sample list_scenes
        load_lidarseg_cat_name_mapping render_annotation render_egoposes_on_map render_instance
        render_pointcloud_in_image render_sample render_sample_data render_scene
        render_scene_channel render_scene_channel_lidarseg render_scene_lidarseg table_root
    """,
    "NuScenesCanBus": """
        get_messages get_pose_and_route list_misaligned_routes plot_baseline_route plot_message_data
        print_all_message_stats print_message_stats
    """,
    "NuScenesExplorer": """
        _plot_points_and_bboxes get_color list_attributes list_categories list_lidarseg_categories
        list_panoptic_instances list_sample list_scenes map_pointcloud_to_image render_annotation
        render_ego_centric_map render_egoposes_on_map render_instance render_pointcloud_in_image
        render_sample render_sample_data render_scene render_scene_channel
        render_scene_channel_lidarseg render_scene_lidarseg
    """,
    "NuScenesMap": """
        _get_connected_lanes _get_stop_line_cue _load_layer _load_layer_dict _load_layers
        _make_shortcuts _make_token2ind discretize_centerlines discretize_lanes extract_line
        extract_polygon get get_arcline_path get_bounds get_closest_lane get_incoming_lane_ids
        get_map_geom get_map_mask get_next_roads get_outgoing_lane_ids get_records_in_patch
        get_records_in_radius getind is_record_in_patch layers_on_point record_on_point
        render_centerlines render_egoposes_on_fancy_map render_layers render_map_in_image
        render_map_mask render_map_patch render_next_roads render_record
    """,
    "NuScenesMapExplorer": """
        _clip_points_behind_camera _get_figsize _get_layer_geom _get_layer_line _get_layer_polygon
        _get_line_bounds _get_polygon_bounds _is_line_record_in_patch _is_polygon_record_in_patch
        _layer_geom_to_mask _line_geom_to_mask _polygon_geom_to_mask _render_layer
        _render_line_layer _render_polygon_layer extract_line extract_polygon get_bounds
        get_map_geom get_map_mask get_patch_coord get_records_in_patch is_record_in_patch
        layers_on_point map_geom_to_mask mask_for_lines mask_for_polygons record_on_point
        render_centerlines render_egoposes_on_fancy_map render_layers render_map_in_image
        render_map_mask render_map_patch render_next_roads render_record
    """,
    "PointCloud": """
        _render_helper from_file from_file_multisweep nbr_dims nbr_points remove_close render_height
        render_intensity rotate subsample transform translate
    """,
    "PredictHelper": """
        _absolute_time_diff _compute_diff_between_sample_annotations _get_past_or_future_for_agent
        _get_past_or_future_for_sample _iterate _map_sample_and_instance_to_annotation
        _timestamp_for_sample get_acceleration_for_agent get_annotations_for_sample
        get_future_for_agent get_future_for_sample get_heading_change_rate_for_agent
        get_map_name_from_sample_token get_past_for_agent get_past_for_sample get_sample_annotation
        get_velocity_for_agent
    """,
    "RadarPointCloud": "default_filters disable_filters from_file nbr_dims",
    "TrackingBox": "deserialize serialize",
    "TrackingConfig": "deserialize dist_fcn_callable serialize",
    "TrackingEval": "evaluate main render",
    "TrackingEvaluation": "accumulate accumulate_threshold compute_thresholds",
    "TrackingMetricData": """
        deserialize get_metric max_recall max_recall_ind no_predictions random_md serialize
        set_metric set_nelem
    """,
    "TrackingMetricDataList": "deserialize serialize set",
    "TrackingMetrics": "add_label_metric add_runtime compute_metric deserialize serialize",
    "TrackingRenderer": "render",
}
