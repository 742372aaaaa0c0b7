"""A plain-Python interpreter of robot programs, from the manual. It shares no package code."""

import math
import re

STEPS = [(0, -1), (1, -1), (1, 0), (1, 1), (0, 1), (-1, 1), (-1, 0), (-1, -1)]
GAMMA, BITS = 0x9E3779B97F4A7C15, 2**64 - 1


def mix_bits(bits):
    """SplitMix64's finaliser."""
    bits &= BITS
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 & BITS
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB & BITS
    return bits ^ bits >> 31


def parse(text):
    stack = [[]]
    for token in re.findall(r"[()]|[^\s()]+", text):
        if token == "(":
            stack.append([])
        else:
            item = stack.pop() if token == ")" else token
            stack[-1].append(item)
    return stack[0][0]


def decode_offset(softened):
    x, y = map(float, softened)
    scale = 4 / (1 - max(abs(x), abs(y)))
    return round(x * scale), round(y * scale)


def measure_distance(offset):
    return max(map(abs, offset))


def compute_bearing(offset):
    """Return the nearest direction, and whether `offset` lies to the left of it."""
    eighths = math.atan2(offset[0], -offset[1]) / (math.pi / 4)
    return round(eighths) % 8, eighths < round(eighths) - 1e-9


def add_steps(offset, direction, cells=1):
    dx, dy = STEPS[direction % 8]
    return offset[0] + cells * dx, offset[1] + cells * dy


def subtract(a, b):
    return a[0] - b[0], a[1] - b[1]


class ReferenceRobot:
    """Call it with each observation. Its program is a generator that yields at every move."""

    def __init__(self, member, seed, index, layout, switch_after=None):
        self.trees = {name: parse(text) for name, text in member.items()}
        self.phase, self.program = next(iter(member)), None
        self.layout, self.switch_after, self.ticks = layout, switch_after, 0
        self.stream = mix_bits(
            mix_bits(mix_bits(mix_bits(seed + GAMMA) + 4 * GAMMA) + GAMMA) + index * GAMMA
        )
        self.heading, self.prefers_left = None, False
        self.min_distance, self.stall_ticks, self.position = (math.inf,), 0, (0, 0)
        self.flag, self.remembered = False, None
        self.target_heading, self.detour, self.limit = 0, 0, 4
        self.selection, self.table_index = "NEAREST", 0

    def __call__(self, observation):
        self.observe({name: observation[block].tolist() for name, block in self.layout.items()})
        may_home = self.switch_after is None or self.ticks < self.switch_after
        if self.phase == "herding" and self.has_new_table and may_home:
            self.phase, self.program = "homing", None
        if self.phase == "homing" and (self.lifted or self.ticks == self.switch_after):
            self.phase, self.program = "herding", None
        self.ticks, self.signal = self.ticks + 1, 0
        self.program = self.program or self.repeat(self.trees[self.phase])
        move = next(self.program)
        return [move, self.signal] if self.n_signals else move

    def observe(self, blocks):
        self.obstacles = {d for d in range(8) if blocks["obstacles"][d]}
        self.robots = {d for d in range(8) if blocks["robots"][d]}
        if self.heading is None:
            self.heading = max((d for d in range(8) if blocks["heading"][d]), default=0)
        self.table, self.goal = decode_offset(blocks["table"]), decode_offset(blocks["goal"])
        self.lifted, self.held, self.scout = (
            *blocks["lifted"],
            *blocks["held"],
            *blocks.get("scout", [1]),
        )
        self.n_signals = len(blocks.get("heard", []))
        self.heard = [index for index, on in enumerate(blocks.get("heard", []), start=1) if on]
        self.sender = (0, 0)
        if self.heard and "senders" in blocks:
            self.sender = decode_offset(blocks["senders"][2 * self.heard[0] - 2 :][:2])
        previous_index = self.table_index
        self.select_table(blocks)
        self.senses_table = self.table_index is not None
        self.has_new_table = self.table_index != previous_index and not self.lifted
        if self.has_new_table:
            self.min_distance = (math.inf,)
        gate = blocks.get("gate", [0] * 7)
        self.has_gate = any(gate)
        self.plate, self.gate = decode_offset(gate[:2]), decode_offset(gate[2:4])
        self.open, self.through = gate[4], gate[6]
        self.carry = subtract(self.goal, self.table) if self.scout else (0, 0)
        self.carry_gate = subtract(self.gate, self.table) if self.has_gate else (0, 0)

        if not self.lifted:
            remaining = 2, measure_distance(self.table)
        elif self.has_gate and not self.through:
            remaining = 1, measure_distance(self.carry_gate)
        else:
            remaining = 0, measure_distance(self.carry)
        self.stall_ticks = 0 if remaining < self.min_distance else self.stall_ticks + 1
        self.min_distance = min(self.min_distance, remaining)
        position = self.plate if self.has_gate else self.goal if self.scout else self.table
        self.still, self.position = position == self.position, position

    def select_table(self, blocks):
        values = blocks.get("tables", [])
        entries = [values[start : start + 5] for start in range(0, len(values), 5)]
        tables = {
            index: (decode_offset((x, y)), required, assigned)
            for index, (sensed, x, y, required, assigned) in enumerate(entries)
            if sensed
        }
        self.table_index = 0 if self.table != (0, 0) or blocks["table_near"][0] else None
        self.has_surplus = False
        if not tables:
            return
        nearest = min(tables, key=lambda index: measure_distance(tables[index][0]))

        def rank_table(index):
            offset, required, assigned = tables[index]
            return (assigned >= required and index != nearest), {
                "NEAREST": (measure_distance(offset),),
                "LARGEST": (-required,),
                "SMALLEST": (required, -index),
                "BUSIEST": (-assigned, 0 if assigned else measure_distance(offset)),
            }[self.selection]

        self.table_index = min(tables, key=rank_table)
        self.table, required, assigned = tables[self.table_index]
        self.has_surplus = assigned > required
        if self.table_index != nearest:
            self.lifted = self.held = assigned >= required

    def get_table_signal(self):
        return min(self.table_index + 1, self.n_signals) if self.senses_table else math.inf

    def repeat(self, tree):
        while True:
            start_tick = self.ticks
            yield from self.run(tree)
            if start_tick == self.ticks:  # a whole pass without a move
                yield 0

    def run(self, tree):
        name, *children = [tree] if isinstance(tree, str) else tree
        if name.startswith("PROG"):
            for child in children:
                yield from self.run(child)
        elif children:
            yield from self.run(children[0 if self.evaluate_test(name) else 1])
        elif name.startswith("TURN"):
            self.turn(name)
        elif name.endswith("FLAG"):
            self.flag = name == "SET-FLAG"
        elif name == "REMEMBER":
            self.remembered = self.heading
        elif name.startswith("SELECT-"):
            self.selection = name.removeprefix("SELECT-")
        elif name == "SIGNAL-TABLE":
            self.signal = self.get_table_signal() if self.senses_table else self.signal
        elif name.startswith("SIGNAL"):
            sent = {"SIGNAL": 0, "SIGNAL-HEADING": self.heading}.get(
                name, compute_bearing(self.carry)[0]
            )
            if (self.scout and self.senses_table) or name != "SIGNAL-CARRY":
                self.signal = self.encode_direction(sent)
        else:
            direction = self.move(name)
            self.heading = self.heading if direction is None else direction
            yield 0 if direction is None else direction + 1

    def encode_direction(self, direction):
        return 1 + direction * min(self.n_signals, 8) // 8

    def evaluate_test(self, test):
        return {
            "IF-OBSTACLE": self.heading in self.obstacles,
            "IF-ROBOT": self.heading in self.robots,
            "IF-SENSED": self.senses_table,
            "IF-SURPLUS": self.has_surplus,
            "IF-CALLED": any(signal < self.get_table_signal() for signal in self.heard),
            "IF-TABLE": self.senses_table and measure_distance(self.table) <= 1,
            "IF-NEAR": self.senses_table and measure_distance(self.table) <= 2,
            "IF-GOAL": self.scout and measure_distance(self.goal) <= 1,
            "IF-HELD": self.held,
            "IF-STUCK": self.stall_ticks >= 3,
            "IF-STILL": self.still,
            "IF-SCOUT": self.scout,
            "IF-HEARD": self.heard,
            "IF-PLATE": self.has_gate and measure_distance(self.plate) <= 1,
            "IF-OPEN": self.open,
            "IF-THROUGH": self.through,
            "IF-FLAG": self.flag,
        }[test]

    def turn(self, name):
        side = -1 if self.prefers_left else 1
        if name.startswith(("TURN-CARRY", "TURN-FRONT", "TURN-CLEAR")) and not self.senses_table:
            return
        if name in ("TURN-LEFT", "TURN-RIGHT"):
            self.heading = (self.heading + (1 if name == "TURN-RIGHT" else -1)) % 8
        elif name == "TURN-CLEAR":
            obstacle_steps = [STEPS[d] for d in self.obstacles]
            candidates = [(self.heading + turn) % 8 for turn in (0, side, -side, 2 * side)]
            self.heading = next(
                (d for d in candidates if add_steps(self.table, d) not in obstacle_steps),
                candidates[-1],
            )
        elif name == "TURN-HEARD":
            directions = [d for d in range(8) if self.encode_direction(d) in self.heard]
            self.face(STEPS[directions[0]] if directions else (0, 0))
        elif name == "TURN-REMEMBERED":
            self.face((0, 0) if self.remembered is None else STEPS[self.remembered])
        elif name == "TURN-FRONT":
            self.face(add_steps(self.table, self.heading, 2))
        elif name == "TURN-CARRY" and self.scout and self.carry == (0, 0):
            self.face(STEPS[0])  # the table on the goal, which no running episode has
        elif not (name.endswith("GATE") and self.through):
            self.face(getattr(self, name.removeprefix("TURN-").lower().replace("-", "_")))

    def face(self, offset):
        if offset != (0, 0):
            self.heading, self.prefers_left = compute_bearing(offset)

    def find_nearest(self, accepted, turns=None):
        side = -1 if self.prefers_left else 1
        turns = turns or [0, side, -side, 2 * side, -2 * side, 3 * side, -3 * side, 4]
        directions = [(self.heading + turn) % 8 for turn in turns]
        return next((d for d in directions if d in accepted), None)

    def move(self, name):
        free = set(range(8)) - self.obstacles
        empty = free - self.robots
        if name == "RANDOM-MOVE":
            self.stream += GAMMA
            return mix_bits(self.stream) >> 61
        if name == "HUDDLE":
            adjacent = {d for d in empty if measure_distance(subtract(self.table, STEPS[d])) <= 1}
            return self.find_nearest(
                adjacent if adjacent or measure_distance(self.table) <= 1 else empty
            )
        if name == "MAKE-ROOM":
            around = {d for d in range(8) if measure_distance(subtract(self.table, STEPS[d])) <= 1}
            if measure_distance(self.table) > 1:
                return self.find_nearest(around & empty or around & free or empty)
            if self.table != (0, 0) and self.robots <= around:
                return None
            return self.find_nearest(
                {d for d in around & empty if STEPS[d] != self.table} or around & empty
            )
        if name == "ESCORT":
            centre = add_steps(self.table, self.heading)
            adjacent = {d for d in free if measure_distance(subtract(centre, STEPS[d])) <= 1}
            entered = [add_steps(STEPS[d], self.heading) for d in self.robots]
            claimed = {d for d in range(8) if STEPS[d] in entered}
            if adjacent - claimed or measure_distance(centre) <= 1:
                return self.find_nearest(adjacent - claimed)
            return self.find_nearest(adjacent or free - claimed)
        if name == "FOLLOW-WALL":
            self.follow_wall(free)
            is_blocked = self.heading in self.robots and self.still
            return self.find_nearest(empty) if is_blocked else self.heading
        return {
            "FORWARD": self.heading,
            "STOP": None,
            "AVOID": self.find_nearest(empty, range(8)),
            "DODGE": self.find_nearest(empty),
            "SKIRT": self.find_nearest(free),
        }[name]

    def follow_wall(self, free):
        target_heading, drift = self.heading, (self.heading - self.target_heading + 4) % 8 - 4

        def count_turns_to_free(side, start):
            turns = range(start, start + 8)
            return next(
                (turn for turn in turns if (target_heading + side * turn) % 8 in free), start
            )

        self.limit = self.limit if self.stall_ticks else 4
        if self.detour and abs(drift) <= 1:
            side, last = (1 if self.detour > 0 else -1), self.target_heading + self.detour
            back = 2 if last % 2 and (last - side) % 8 in free else 1
            rotation = count_turns_to_free(side, max(0, side * (self.detour - drift) - back))
            if rotation > self.limit:
                side, rotation = -side, count_turns_to_free(-side, 0)
                self.limit = self.limit + 1 if self.limit < 7 else 4
        else:
            preferred = -1 if self.prefers_left else 1
            side = min(preferred, -preferred, key=lambda side: count_turns_to_free(side, 0))
            rotation = count_turns_to_free(side, 0)
        self.target_heading, self.detour = target_heading, side * rotation
        self.heading = (target_heading + self.detour) % 8
