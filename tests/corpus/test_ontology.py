import csv
import json

from solomix.corpus.ontology import ancestors, find_class, most_specific, sound_classes


def names(sounds):
    return [sound.name for sound in sounds]


def test_lookup_by_id_name_and_fsd50k_spelling():
    spellings = ["/m/07q2z82", "accelerating, revving, vroom", "Accelerating_and_revving_and_vroom"]
    assert set(names(map(find_class, spellings))) == {"Accelerating, revving, vroom"}
    assert find_class("12345") is None


def test_ancestors_come_nearest_first():
    assert names(ancestors(find_class("Bark"))) == ["Dog", "Domestic animals, pets", "Animal"]


def test_most_specific_drops_ancestors_and_puts_the_deepest_first():
    sounds = map(find_class, ["Animal", "Wind", "Dog", "Bark"])
    assert names(most_specific(sounds)) == ["Bark", "Wind"]


def test_agrees_with_the_published_ontology(real_data):
    published = json.loads((real_data / "audioset_ontology.json").read_bytes())
    assert all(find_class(entry["name"]).id == entry["id"] for entry in published)
    links = {(parent, sound.id) for sound in sound_classes().values() for parent in sound.parent_ids}
    assert links == {(entry["id"], child) for entry in published for child in entry["child_ids"]}
    with (real_data / "layouts/fsd50k/FSD50K.ground_truth/vocabulary.csv").open() as file:
        assert all(find_class(name).id == mid for _, name, mid in csv.reader(file))
