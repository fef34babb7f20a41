#!/bin/bash
# Installs Apptainer from conda-forge, makes a BusyBox image, and prints the shell lines that make
# both available. There is no daemon. The image is a folder, since the account has no /dev/fuse.
NAME=apptainer; . "$(dirname "$0")/common.sh"
P=$OPT/apptainer

apt_need busybox-static
if [[ ! -e $P/.done ]]; then
    command -v micromamba >/dev/null || die "Apptainer is installed by micromamba. Put that on PATH."
    rm -rf "$P"; mkdir -p "$P"/{bin,image/{bin,etc,tmp,var/tmp,proc,sys,dev,home}}
    micromamba create -q -y -p "$P/prefix" -c conda-forge apptainer >&2
    chmod -R a+rX "$P/prefix"
    ln -s "$P/prefix/bin/apptainer" "$P/bin/"
    cp /bin/busybox "$P/image/bin/"
    /bin/busybox --list | grep -vx busybox | xargs -I{} ln -s busybox "$P/image/bin/{}"
    touch "$P/image/etc/"{passwd,group} "$P/.done"
fi
printf 'export PATH=%q:"$PATH" TESTBED_IMAGE=%q\n' "$P/bin" "$P/image"
