"""A Lanelet2 map, written by hand."""


def tags(**held):
    return "".join(f'<tag k="{key}" v="{value}"/>' for key, value in held.items())


def way(id, nodes, **held):
    return f'<way id="{id}">' + "".join(f'<nd ref="{n}"/>' for n in nodes) + f"{tags(**held)}</way>"


def relation(id, members, **held):
    listed = "".join(f'<member role="{role}" ref="{ref}"/>' for role, ref in members)
    return f'<relation id="{id}">{listed}{tags(**held)}</relation>'


def lanelet(id, left, right, *more, **held):
    return relation(id, [("left", left), ("right", right), *more], type="lanelet", **held)


# Node 21 is at x = 20, y = 4. Lanes 1, 2 and 3 run east, and 4 runs west.
STREET = "".join(
    [
        "<osm>",
        *(
            f'<node id="{x}{y}">{tags(local_x=10 * x, local_y=4 * y)}</node>'
            for x in range(1, 4)
            for y in range(4)
        ),
        way(100, [20, 10], type="curbstone"),
        way(101, [11, 21], type="line_thin", subtype="dashed"),
        way(102, [22, 12], type="line_thin", subtype="solid", color="yellow"),
        way(103, [13, 23], type="virtual"),
        way(104, [30, 20]),
        way(105, [31, 21]),
        way(106, [22, 32, 33]),
        way(107, [22, 23, 33]),
        lanelet(1, 101, 100, speed_limit="36"),
        lanelet(2, 102, 101, ("regulatory_element", 9), subtype="main_road"),
        lanelet(3, 105, 104, turn_direction="straight"),
        lanelet(4, 102, 103, subtype="bicycle_lane"),
        relation(5, [("outer", 106), ("outer", 107)], type="multipolygon", subtype="parking"),
        relation(9, [], type="regulatory_element", subtype="speed_limit", sign_type="25mph"),
        lanelet(6, 101, 999).replace("<relation", '<relation action="delete"'),
        "</osm>",
    ]
)
