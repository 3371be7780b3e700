import os

import pytest

os.environ["TOKENIZERS_PARALLELISM"] = "false"


@pytest.fixture(scope="package")
def small(tmp_path_factory):
    """A tokenizer of transformers, whose `folder` is a model's."""
    from texts import train

    folder = tmp_path_factory.mktemp("small")
    tokenizer = train(folder)
    tokenizer.folder = folder
    return tokenizer
