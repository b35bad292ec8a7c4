"""Builds the manual as a site, from the repository's root: sphinx-build -W -c docs . build/manual"""

import re

project = html_title = "catbayes"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
include_patterns = ["README.md", "CHANGELOG.md", "data/README.md", "docs/*.md"]
root_doc, html_theme, default_role = "README", "furo", "code"
myst_heading_anchors = 3
autodoc_typehints, autodoc_member_order = "none", "bysource"


def add_contents(app, name, source):
    """The README's table of pages is the site's."""
    if name == root_doc:
        pages = re.findall(r"^\| \[.+?\]\((.+?)\.md\)", source[0], re.M)
        source[0] += "\n```{toctree}\n:hidden:\n\n" + "\n".join(pages) + "\n```\n"


def setup(app):
    app.connect("source-read", add_contents)
