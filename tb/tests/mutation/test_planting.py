"""Which faults are planted, and which of them are said to alter a layer."""

from dataclasses import replace
from itertools import islice, product

import numpy as np
import pytest

from popcheck.model.datatypes import BIPOLAR, TERNARY, DataType
from popcheck.model.layers.lut import Lut
from popcheck.model.network import Network
from popcheck.model.synthetic import random_matvec
from popcheck.rtl.generate.folder import folder_files
from popcheck.rtl.generate.options import Fold, Hardware
from popcheck.rtl.generate.planner import plan
from popcheck.rtl.generate.streams import Stream, from_ints
from popcheck.scripts.mutation.memory_faults import flips
from popcheck.scripts.mutation.rtl_campaign import known_reasons
from popcheck.scripts.mutation.rtl_faults import all_mutants, mutants_of, sample

SOURCE = """// a + b
module m #(parameter int N = 2) (
  input wire [N-1:0] a
);
  if (N < 1) begin : gen_check_n
    $error("N < 1");
  end
  logic [N-1:0] q;
  assign y = (a <= 3);
  always_ff @(posedge clk) if (!r) q <= '0;  // q + 1
endmodule
"""
INT2 = DataType.of(2, signed=True)


def test_logic_is_changed_and_nothing_else():
    flop = "always_ff @(posedge clk) "
    assert {mutant.after for mutant in mutants_of("m.sv", SOURCE)} == {
        "assign y = (a <= 2);",
        "assign y = (a < 3);",
        "",
        *(f"{flop}if ({condition}) q <= '0;" for condition in ("r", "1'b0", "1'b1")),
        f"{flop}if (!r) q <= '1;",
        f"{flop}if (!r) begin end",
    }


def test_a_sample_follows_from_its_seed():
    mutants = all_mutants()
    assert sample(mutants, 50, 1)[:20] == sample(mutants[::-1], 20, 1) != sample(mutants, 20, 2)


def test_every_excused_mutant_still_exists_and_is_the_only_one_of_its_name():
    names = [mutant.name for mutant in all_mutants()]
    assert [name for name in known_reasons() if names.count(name) != 1] == []


def every_input(layer):
    kind = layer.in_type
    return np.array(list(product(range(kind.lo, kind.hi + 1, kind.step), repeat=layer.in_len)))


def read_image(text, dtype, lanes):
    stream = Stream(dtype, lanes, lanes, lanes)
    return stream.values(from_ints([int(word, 16) for word in text.split()], stream.words))


@pytest.mark.parametrize("types", [(BIPOLAR, BIPOLAR), (INT2, BIPOLAR), (INT2, TERNARY)])
def test_a_flip_alters_a_matrix_only_if_some_input_shows_it(types):
    layer = random_matvec(np.random.default_rng(1), 6, 4, *types, BIPOLAR)
    design = plan(Network((layer,)), Hardware(folds={0: Fold(3, 2)}))
    files, x, seen = folder_files(design, ""), every_input(layer), set()
    for flip in islice(flips(design, 0), 150):
        changed = flip.applied(files)
        tiles = read_image(changed["layer0_weights.hex"], layer.weight_type, 6)
        weights = tiles.reshape(2, 2, 3, 2).swapaxes(1, 2).reshape(6, 4)
        values = read_image(changed["layer0_thresholds.hex"], layer.threshold.value_type, 3)
        threshold = replace(layer.threshold, values=values.reshape(6, 1))
        faulty = replace(layer, weights=weights, threshold=threshold)
        assert flip.alters == np.any(faulty(x) != layer(x)), flip
        seen.add((flip.kind, flip.alters))
    assert {("weight", True), ("threshold", True)} <= seen


def test_a_flip_alters_a_table_only_at_an_address_that_occurs():
    tables = INT2.random(np.random.default_rng(0), (2, 8))
    layer = Lut(np.array([[0, 1, 2], [3, 0, 3]]), tables, 2, TERNARY, INT2)
    design, x, seen = plan(Network((layer,))), every_input(layer), set()
    for flip in islice(flips(design, 0), 60):
        image = flip.applied(folder_files(design, ""))["layer0_tables.hex"]
        faulty = replace(layer, tables=read_image(image, INT2, 8))
        assert flip.alters == np.any(faulty(x) != layer(x)), flip
        seen.add(flip.alters)
    assert seen == {False, True}
