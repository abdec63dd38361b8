"""What LaTeX's own commands, and those of common packages, leave on the page."""

from claimforge.linter.document import CITATION


def _all(names: str, arguments: int, body: str) -> dict[str, tuple[int, str]]:
    return {f"\\{name}": (arguments, body) for name in names.split()}


SYMBOLS = {
    f"\\{name}": symbol
    for symbol, names in {
        "ε": "epsilon varepsilon eps textepsilon",
        "ℓ": "ell",
        "∞": "infty",
        "α": "alpha",
        "δ": "delta",
        "η": "eta",
        "σ": "sigma",
        "±": "pm textpm",
        "×": "times texttimes",
        "≤": "le leq leqslant",
        "≥": "ge geq geqslant",
        "≈": "approx sim simeq textasciitilde",
        "∈": "in",
        "→": "to rightarrow Rightarrow implies",
        "‖": "| lVert rVert Vert",
        "…": "dots ldots cdots textellipsis",
        "✓": "checkmark cmark",
        "%": "% percent",
        "&": "&",
        "_": "_ textunderscore",
        "#": "#",
        "$": "$",
        "{": "{ textbraceleft",
        "}": "} textbraceright",
        "<": "textless",
        "^": "textasciicircum",
        "-": "textminus",
        ">": "textgreater",
        "—": "textemdash",
        "–": "textendash",
        "e.g.": "eg",
        "i.e.": "ie",
        " et al.": "etal",
        " ": ", ; : quad qquad space newline linebreak hfill and",
        "": "! - / ( ) [ ] ' ` \" ^ ~ @ xspace centering noindent indent maketitle left right big Big bigl bigr "
        "small footnotesize scriptsize tiny large Large LARGE huge Huge normalsize bf it em tt sc rm sf "
        "bfseries itshape ttfamily scshape normalfont selectfont boldmath displaystyle protect relax "
        "toprule midrule bottomrule hline addlinespace endhead endfirsthead endfoot endlastfoot newpage "
        "clearpage smallskip medskip bigskip vfill appendix tableofcontents raggedright arraybackslash "
        "ifmmode else fi makeatletter makeatother dagger allowbreak nobreak textbackslash",
    }.items()
    for name in names.split()
} | {"\\ ": " ", "\\\n": " ", "\\\r": " "}

# Written as macros: the number of arguments, and what stands for them. Options in brackets are dropped.
MACROS = {
    **_all(
        "label vspace hspace includegraphics usepackage RequirePackage documentclass bibliography "
        "bibliographystyle addbibresource color cellcolor rowcolor cline index hypersetup graphicspath "
        "pagestyle thispagestyle author date affiliation email keywords phantom hphantom vphantom sout st "
        "deleted todo captionsetup lstset geometry sisetup lstinputlisting nocite setmainfont",
        1,
        "",
    ),
    **_all("setlength addtolength setcounter newtheorem rule fontsize DeclareMathOperator", 2, ""),
    **_all("definecolor newenvironment renewenvironment addcontentsline specialrule", 3, ""),
    **_all(
        "cite citep citet citealp citealt citeauthor citeyear Citet Citep parencite textcite Textcite "
        "autocite footcite newcite",
        1,
        CITATION,
    ),
    **_all("ref eqref pageref", 1, "§"),
    **_all("cref Cref autoref", 1, "Section §"),
    **_all("frac tfrac dfrac nicefrac sfrac", 2, "#1/#2"),
    **_all("SI qty", 2, "#1 #2"),
    **_all("textcolor colorbox scalebox rotatebox raisebox parbox adjustbox", 2, "#2"),
    **_all("texorpdfstring replaced", 2, "#1"),
    **_all("resizebox multirow", 3, "#3"),
    **_all("enquote say textquote", 1, "“#1”"),
    **_all("texttt lstinline code", 1, "`#1`"),
    **_all("mintinline", 2, "`#2`"),
}

DEFINITIONS = {
    "\\newcommand",
    "\\renewcommand",
    "\\providecommand",
    "\\DeclareRobustCommand",
    "\\def",
    "\\gdef",
}
HEADINGS = {"\\title", "\\part", "\\chapter", "\\section", "\\subsection", "\\subsubsection", "\\paragraph"}
INPUTS = {"\\input", "\\include", "\\subfile"}

# Tabular environments, and how many arguments come before the cells.
TABULARS = {"tabular": 1, "longtable": 1, "tblr": 1, "tabular*": 2, "tabularx": 2, "tabulary": 2}
# Environments whose statements are formal, and the word that opens them on the page.
FORMAL = {"theorem", "thm", "lemma", "proposition", "prop", "corollary", "proof", "definition", "defn"}
EQUATIONS = {"equation", "align", "gather", "multline", "eqnarray", "aligned", "cases", "split", "array"}
