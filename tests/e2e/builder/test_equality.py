"""For ordinary Dockerfiles, the files and the settings equal those from `docker build`."""

import pytest

from templates.images import entry, tar
from templates.ordinary import CONTEXT, SHELL, USERS, write_context
from templates.reference import differences, docker_build

ARGS = {"WORD": "two words", "UNUSED": "1"}

CASES = {
    "an application": USERS
    + """\
LABEL org.example.title="app"
ENV NODE_ENV=production PATH=/app/bin:$PATH
WORKDIR /app
COPY package*.json ./
RUN mkdir /cache
RUN --mount=type=cache,target=/cache echo 1 > /cache/kept
RUN --mount=type=cache,target=/cache,sharing=locked cp /cache/kept modules
COPY --chown=app:staff src ./src
USER app
RUN id -G > src/id && echo $HOME > src/home && umask > src/umask
EXPOSE 8000
HEALTHCHECK CMD true
STOPSIGNAL SIGINT
ENTRYPOINT ["/app/src/run"]
CMD ["serve"]
""",
    "copies": USERS
    + """\
COPY --chown=12:34 src/run /made/for/it/
COPY --chown=app src /by/name
COPY --chown=12 package.json /by/number
COPY --chmod=0751 src /chmod/folder
COPY --chmod=600 --chown=app:extra package.json /chmod/file
COPY ["with space.txt", "/spaced folder/"]
COPY src/link /followed
COPY packed.tar /
ADD packed.tar.gz /unpacked/
ADD package.json src/private /added/
""",
    "stages": """\
FROM shell AS maker
ARG WORD=default
ARG OTHER=default
RUN mkdir -p /out/deep && echo $WORD $OTHER > /out/word && ln -s word /out/link \\
 && chown 5:6 /out/deep && cp /bin/busybox /out/suid && chmod 4755 /out/suid
FROM shell AS unused
RUN exit 1
FROM shell AS binder
RUN --mount=type=bind,from=maker,source=/out,target=/in \\
    --mount=type=bind,source=src,target=/src cat /in/word /src/private > /bound
FROM scratch
COPY --from=maker /out /kept
COPY --from=1 --chown=12:34 /out/word /owned/
COPY --from=binder /bound /
""",
    "variables": """\
ARG WORD
ARG TARGETARCH
ARG PLACE=/opt
ENV A=1 B="x y" C=x\\ y EMPTY=
ENV OLD style with spaces
ENV D=${A}2 E=${MISSING:-fallback} F=${A:+set} G='$A' H=$WORD SSL_CERT_FILE=/my/own.pem
WORKDIR $PLACE
WORKDIR deeper
RUN echo "$B|$C|$OLD|$D|$E|$F|$G|$H|$PLACE|$TARGETARCH|$UNUSED" > seen
SHELL ["/bin/ash", "-e", "-c"]
RUN echo $0 $- > shell
RUN ["/bin/touch", "$A"]
USER 12:34
""",
    "changes": """\
RUN mkdir -p /a/b /gone/deep /swap /data && echo 1 > /a/b/one && touch /gone/deep/x /swap/x /file
RUN rm -r /gone /a /swap /file && mkdir -p /a/b /file && echo 2 > /a/b/two && touch /swap
RUN ln /a/b/two /twin && mkfifo /pipe && mknod /null c 1 3 && mkdir -m 1777 /shared
VOLUME /data
RUN echo kept > /data/note; sleep 1000 &
""",
    "folders of a user": USERS
    + """\
WORKDIR /passed/through
WORKDIR /roots
COPY --chown=app package.json .
WORKDIR \\
    /also/roots
USER app
RUN true
WORKDIR /home/app/work
COPY package.json .
WORKDIR last
""",
}

# Docker 20.10's BuildKit has no here-documents, so it builds what they stand for.
HERE_DOCUMENTS = """\
ARG WORD
RUN <<END
echo one > /lines
echo "$WORD" >> /lines
END
RUN <<END
#!/bin/ash
FROM=two; echo $FROM > /script
END
RUN cat <<-'END' > /literal && echo after >> /literal
\t$WORD
\t# no comment
\tEND
RUN cat << END > /spaced && echo "<<NOT" $((1<<2)) >> /spaced
one
END
RUN cat <<\\END > /escaped
$WORD
END
COPY --chmod=0751 <<END /note
$WORD
END
COPY <<ONE <<"TWO" /both/
1
ONE
$WORD
TWO
"""
WITHOUT_THEM = """\
ARG WORD
RUN printf 'one\\n%s\\n' "$WORD" > /lines && echo two > /script \\
 && printf '$WORD\\n# no comment\\nafter\\n' > /literal && echo "$WORD" > /note \\
 && chmod 751 /note && mkdir /both && echo 1 > /both/ONE && echo '$WORD' > /both/TWO \\
 && printf 'one\\n<<NOT 4\\n' > /spaced && echo '$WORD' > /escaped
"""


def compare(builder, folder, ours, theirs):
    flags = [f"--build-arg={name}={value}" for name, value in ARGS.items()]
    files, defaults = docker_build(write_context(folder / "context", SHELL + theirs), *flags)
    report = builder.build(SHELL + ours, CONTEXT, args=ARGS)
    assert report.get("error") is None, builder.log
    assert "\n".join(differences(builder.files(), files)) == ""
    assert report["defaults"] == defaults


@pytest.mark.parametrize("case", CASES)
def test_the_result_equals_dockers(builder, tmp_path, case):
    compare(builder, tmp_path, CASES[case], CASES[case])


def test_here_documents_do_what_they_stand_for(builder, tmp_path):
    compare(builder, tmp_path, HERE_DOCUMENTS, WITHOUT_THEM)


def test_the_dockerfile_s_own_patterns_replace_the_context_s(builder):
    upload = tar(entry(".dockerignore", b"kept\n"), entry("kept"), entry("secret"))
    patterns = "\ufeffsecre?\r\n.dockerignore\r\n"
    report = builder.build("FROM scratch\nCOPY . /app\n", upload, dockerignore=patterns)
    assert report.get("error") is None, builder.log
    assert [name for name in builder.files() if "app/" in name] == ["app/kept"]
