"""Every kind of model against every function, command, file format and view.

Each cell works, and its result is checked in `features.py`; or it is refused, with the cause and what to use.
"""

import inspect
import re

import pytest

import sepset
from sepset.cli import _COMMANDS
from sepset.formats import ENDINGS
from tests.features import FEATURES, Refused
from tests.kinds import KINDS

# For each mark in the table, what the message must give as the cause, and as the thing to use.
REFUSALS = {
    "G": ("is Gaussian|both discrete and Gaussian", r"bins|use (Exact|--method|infer|`sepset)|json|`node`|joints"),
    "J": ("of discrete variables or of Gaussian ones", "use given"),
    "M": ("is a measurement|label type: continuous", r"Intervals\(|--states|use sepset.fit"),
    "F": ("factor graph|cannot hold a (FactorGraph|Chain)", r"use |\.factors|leave out|json, uai and fg can"),
    "N": ("a network has nodes", r"to_factor_graph\(\)"),
    "C": ("more than two variables", "use Exact"),
    "D": ("influence diagram", r"use (decide|`sepset (decide|serve)`)|json, .* can"),
    "R": ("recalls the past", "json and net can"),
    "S": ("has no steps|no dynamic network", r"use (predict_proba|decide|it as it is|`sepset predict`)|option out"),
    "T": ("dynamic network", r"unroll|use node\(|use `sepset track`"),
    "U": (
        "expected an InfluenceDiagram|has no decision",
        "with its decisions and utilities|use `sepset (query|track)`",
    ),
    "V": ("view must be", "one of '"),
    "P": ("expected a posterior", r"sepset\.infer"),
    "O": ("expected a .*(pgmpy|pyAgrum)", r"use (to_|sepset\.read)"),
    "m": ("not <(Fit|Posterior)", r"pass its \.model"),
    "s": ("not <Strategy", r"to_bayesnet\(\)"),
    "h": ("HMM", r"\.chain\(x\)|HMM\.load"),
    "g": ("not a bare graph", r"sepset\.fit"),
    "p": ("not 'net.bif'", r"sepset\.read"),
    "k": ("not ", "expected a DynamicNet.*build one|structure must be one of"),
}

# A + works, and a dot is not tried: most such things have no file, and none has a model's methods.
WIDTH = 30
TABLE = """\
                              plain
                              | noisy
                              | | intervals
                              | | | notes
                              | | | | labels
                              | | | | | gaussian
                              | | | | | | mixed
                              | | | | | | | mixture
                              | | | | | | | | factors
                              | | | | | | | | | grid
                              | | | | | | | | | | parity
                              | | | | | | | | | | | chain
                              | | | | | | | | | | | | diagram
                              | | | | | | | | | | | | | forgetful
                              | | | | | | | | | | | | | | dynamic
                              | | | | | | | | | | | | | | | kalman
                              | | | | | | | | | | | | | | | | static
                              | | | | | | | | | | | | | | | | | Fit
                              | | | | | | | | | | | | | | | | | | Posterior
                              | | | | | | | | | | | | | | | | | | | Strategy
                              | | | | | | | | | | | | | | | | | | | | HMM
                              | | | | | | | | | | | | | | | | | | | | | graph
                              | | | | | | | | | | | | | | | | | | | | | | path

infer                         + + + + + + + + + + + + D D T T T m m s h g p
Posterior.marginals           + + + + + + + + + + + + D D T T T . . . . . .
Posterior.marginal            + + + + + + J J + + + + D D T T T . . . . . .
Posterior.given               + + + + + + + + + + + + D D T T T . . . . . .
Posterior.log_probability     + + + + + + + + + + + + D D T T T . . . . . .
Posterior.most_probable       + + + + + + + + + + + + D D T T T . . . . . .
Posterior.top_k               + + + + + + + + + + + + D D T T T . . . . . .
Posterior.sample              + + + + + + + + + + + + D D T T T . . . . . .
Posterior.factor_marginals    + + + + + G G G + + + + D D T T T . . . . . .
plan                          + + + + + + + + + + + + D D T T T m m s h g p

Exact                         + + + + + + + + + + + + D D T T T m m s h g p
Anytime                       + + + + + + + + + + + + D D T T T m m s h g p
LoopyBP                       + + + + + G G G + + + + D D T T T m m s h g p
MiniBucket                    + + + + + G G G + + + + D D T T T m m s h g p
Gibbs                         + + + + + G G G + + + + D D T T T m m s h g p
ImportanceSampling            + + + + + + + + + + + + D D T T T m m s h g p
MeanField                     + + + + + G G G + + + + D D T T T m m s h g p
GraphCut                      + + + + + G G G + + C + D D T T T m m s h g p
nn.LogZ                       + + + + + G G G + + + + D D T T T m m s h g p

predict_proba                 + + + + + + + + + + + + D D T T T m m s h g p
predict                       + + + + + + + + + + + + D D T T T m m s h g p
score_samples                 + + + + + + + + + + + + D D T T T m m s h g p
impute                        + + + + + + + + + + + + D D T T T m m s h g p
read_cases                    + + + + + + + + + + + + + + + + + m m s h g p

diagnose                      + + + + + G + G + + + + D D T T T m m s h g p
explain                       + + + + + G + G + + + + D D T T T m m s h g p
next_tests                    + + + + + + + + + + + + D D T T T m m s h g p
sensitivity                   + + + + + G + G F F F F D D T T T m m s h g p
conflict                      + + + + + + + + + + + + D D T T T m m s h g p
bare diagnose                 P P P P P P P P P P P P P P P P P P + P P P P
bare explain                  P P P P P P P P P P P P P P P P P P + P P P P
bare next_tests               P P P P P P P P P P P P P P P P P P + P P P P
bare sensitivity              P P P P P P P P P P P P P P P P P P + P P P P
bare conflict                 P P P P P P P P P P P P P P P P P P + P P P P

d_separated                   + + + + + + + + + + + + + + T T T m m s h + p
markov_blanket                + + + + + + + + + + + + + + T T T m m s h + p
do                            + + + + + + + + F F F F + + + + + m m s h g p
identify                      + + + + + + + + F F F F D D T T T m m s h + p
Estimand.estimate             + + + + + M M M F F F F D D T T T m m s h + p

fit                           + + + + + + + + + + + + D D + + + m m s h + p
score_structure               + + + + + + + + F F F F D D T T T m m s h + p
essential_graph               + + + + + + + + F F F F D D T T T m m s h + p
cross_validate                + + + + + M + M F F F F D D T T T m m s h + p
BayesNetClassifier            + + + + + M + M F F F F D D T T T m m s h + k

decide                        U U U U U U U U U U U U + + U U U U U U U U U
value_of_information          U U U U U U U U U U U U + + U U U U U U U U U
track                         S S S S S S S S S S S S S S + + + S S k k k p
Belief                        S S S S S S S S S S S S S S + + + S S k k k p
simulate                      S S S S S S S S S S S S S S + + + S S k k k p

Model.annotate                + + + + + + + + + + + + + + + + + . . . . . .
Model.rename                  + + + + + + + + + + + + + + + + + . . . . . .
Model.replace                 + + + + + + + + F F F F + + + + + . . . . . .
Model.remove                  + + + + + + + + F F F F + + + + + . . . . . .
Model.node                    + + + + + + + + F F F F + + + + + . . . . . .
Model.cpt                     + + + + + G G G F F F F + + T T T . . . . . .
Model.to_factor_graph         + + + + + G G G F F F F D D T T T . . . . . .
Model.unroll                  S S S S S S S S S S S S S S + + + . . . . . .
Model.parents                 + + + + + + + + F F F F + + T T T . . . . . .
Model.factors                 N N N N N N N N + + + + D D T T T . . . . . .
Model.to_networkx             + + + + + + + + + + + + + + + + + . . . . . .
pickle                        + + + + + + + + + + + + + + + + + . . . . . .

write json                    + + + + + + + + + + + + + + + + + m m s h g p
write xdsl                    + + + + + G G G F F F F + R + G + m m s h g p
write dne                     + + + + + G G G F F F F + R T T T m m s h g p
write net                     + + + + + + + + F F F F + + T T T m m s h g p
write bif                     + + + + + G G G F F F F D D T T T m m s h g p
write xmlbif                  + + + + + G G G F F F F + R T T T m m s h g p
write dsc                     + + + + + G G G F F F F D D T T T m m s h g p
write uai                     + + + + + G G G + + + + D D T T T m m s h g p
write fg                      + + + + + G G G + + + + D D T T T m m s h g p
to_pgmpy                      + + + + + + G G + + + + D D T T T m m s h g p
to_pyagrum                    + + + + + G G G + + + + D D T T T m m s h g p
from_pgmpy                    O O O O O O O O O O O O O O O O O O O O O O O
from_pyagrum                  O O O O O O O O O O O O O O O O O O O O O O O

draw                          + + + + + + + + + + + + + + + + + m + s h + p
draw directed                 + + + + + + + + V V V V + + + + + m + s h + p
draw moral                    + + + + + + + + + + + + V V V V V m + s h V p
draw factor                   + + + + + + + + + + + + V V V V V m + s h V p
draw junction                 + + + + + + + + + + + + V V V V V m + s h V p
draw posterior                + + + + + + + + + + + + D D T T T m m s h g p
draw interactive              + + + + + G G G + + + + D D T T T m + s h g p
_repr_html_                   + + + + + + + + + + + + + + + + + . . . . . .
Posterior._repr_html_         + + + + + + + + + + + + D D T T T . . . . . .
trace enumeration             + + + + + G G G + + + + D D T T T m m s h g p
trace elimination             + + + + + G G G + + + + D D T T T m m s h g p
trace sum-product             + + + + + G G G + + + + D D T T T m m s h g p
trace max-product             + + + + + G G G + + + + D D T T T m m s h g p
trace hugin                   + + + + + G G G + + + + D D T T T m m s h g p
trace shafer-shenoy           + + + + + G G G + + + + D D T T T m m s h g p

sepset query                  + + + + + + + + + + + + D D T T T . . . h . .
sepset query --most-probable  + + + + + + + + + + + + D D T T T . . . h . .
sepset query --do             + + + + + + + + F F F F D D T T T . . . h . .
sepset query --method         + + + + + G G G + + + + D D T T T . . . h . .
sepset info                   + + + + + + + + + + + + + + + + + . . . h . .
sepset solve                  + + + + + G G G + + + + D D T T T . . . h . .
sepset predict                + + + + + + + + + + + + D D T T T . . . h . .
sepset track                  S S S S S S S S S S S S S S + + + . . . h . .
sepset convert                + + + + + G G G F F F F + R + G + . . . h . .
sepset convert --unroll       S S S S S S S S S S S S S S + + + . . . h . .
sepset explain                + + + + + G + G + + + + D D T T T . . . h . .
sepset diagnose               + + + + + G + G + + + + D D T T T . . . h . .
sepset decide                 U U U U U U U U U U U U + + U U U . . . h . .
sepset fit                    + + + + + + + + + + + + D D + + + . . . h . .
sepset validate               + + + + + M + M F F F F D D T T T . . . h . .
sepset trace                  + + + + + G G G + + + + D D T T T . . . h . .
sepset draw                   + + + + + + + + + + + + + + + + + . . . h . .
sepset draw -o page.html      + + + + + G G G + + + + D D T T T . . . h . .
"""
ROWS = {line[:WIDTH].strip(): line[WIDTH:].split() for line in TABLE.splitlines() if line and line[0] != " "}

# What takes no model: it builds one, is a part or a result of one, or has a table or a file in its place.
NO_MODEL = """
Model BayesNet FactorGraph Chain InfluenceDiagram DynamicNet CPT Decision Deterministic Factor Gaussian NoisyMax
NoisyOr Utility Intervals Label Lag Likelihood Notes Method example read read_alist read_evidence Assignment
AverageEffect Conflict Decoded Density Distribution Effect FactorMarginals Fit Info Marginals Plan SearchInfo Step
Strategy Trace Track Validation ConvergenceWarning ImpossibleEvidence InputError NotIdentifiable SepsetError
SepsetWarning TooExpensive HMM CRF arc_strength decode_ldpc discretize learn_structure propagate_labels
""".split()  # noqa: SIM905


@pytest.fixture(scope="module", autouse=True)
def _folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("matrix"))
        yield


def check_cell(name, kind, mark):
    if mark == "+":
        FEATURES[name](KINDS[kind])
        return
    is_command = name.startswith("sepset ")
    with pytest.raises(Refused if is_command else sepset.SepsetError) as caught:
        FEATURES[name](KINDS[kind])
    message, (cause, remedy) = str(caught.value), REFUSALS[mark]
    assert re.search(cause, message) and re.search(remedy, message)
    python = r"\w\(|\w=[\[{]|\b[a-z]+_[a-z]+\b|\b(Exact|ImportanceSampling)\b"
    assert not re.search(python if is_command else r"(?<!\w)--\w", message)


@pytest.mark.parametrize("name", ROWS)
def test_each_cell_works_or_says_what_to_use(name):
    for kind, mark in zip(KINDS, ROWS[name]):
        if mark != ".":
            print("trying", kind)  # After a failure, pytest shows this.
            check_cell(name, kind, mark)


def test_the_table_has_every_check_and_every_kind():
    assert list(ROWS) == list(FEATURES)
    assert {len(marks) for marks in ROWS.values()} == {len(KINDS)}
    assert re.findall(r"\w+", TABLE[: TABLE.index("\n\n")]) == list(KINDS)


def test_the_table_has_every_public_name():
    covered = {re.split(r"[ .]", name)[0] for name in ROWS}
    assert set(sepset.__all__) - covered - set(NO_MODEL) == set()
    assert set(NO_MODEL) <= set(sepset.__all__)


def test_the_table_has_every_kind_of_model_and_its_methods():
    public = [getattr(sepset, name) for name in sepset.__all__]
    kinds = {each for each in public if inspect.isclass(each) and issubclass(each, sepset.Model)} - {sepset.Model}
    assert kinds <= {type(kind.given) for kind in KINDS.values()}
    for kind, prefix in {sepset.Posterior: "Posterior"}.items() | {(kind, "Model") for kind in kinds}:
        methods = {f"{prefix}.{name}" for name, _ in inspect.getmembers(kind, inspect.isfunction) if name[0] != "_"}
        assert methods - set(ROWS) == set()


def test_the_table_has_every_command_and_format():
    commands = {f"sepset {name}" for name in _COMMANDS if name not in ("serve", "compile")}
    assert (commands | {f"write {format}" for format in ENDINGS.values()}) - set(ROWS) == set()
