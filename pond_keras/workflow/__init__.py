"""A trained model at work: files in, tables out, and export to other runtimes."""

from typing import TYPE_CHECKING

from pond_keras.utils.lazy import lazy_names

if TYPE_CHECKING:
    from pond_keras.workflow.exporting import export as export
    from pond_keras.workflow.labelling.choosing import suggestions as suggestions
    from pond_keras.workflow.labelling.label_studio import (
        write_label_studio_tasks as write_label_studio_tasks,
    )
    from pond_keras.workflow.labelling.page import write_labelling_page as write_labelling_page
    from pond_keras.workflow.reading import half_window as half_window
    from pond_keras.workflow.reading import read_for as read_for
    from pond_keras.workflow.reading import respelled as respelled
    from pond_keras.workflow.reading import spellings as spellings
    from pond_keras.workflow.tables import predictions as predictions
    from pond_keras.workflow.tables import to_csv as to_csv
    from pond_keras.workflow.tables import write_csv as write_csv

__getattr__, __dir__, __all__ = lazy_names(
    __name__,
    {
        "pond_keras.workflow.exporting": ["export"],
        ".labelling.choosing": ["suggestions"],
        ".labelling.label_studio": ["write_label_studio_tasks"],
        ".labelling.page": ["write_labelling_page"],
        ".reading": ["half_window", "read_for", "respelled", "spellings"],
        ".tables": ["predictions", "to_csv", "write_csv"],
    },
)
