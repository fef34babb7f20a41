#!/bin/bash
# Installs MPICH and Open MPI, and prints the shell lines that make `with-mpich` and `with-openmpi`
# available. There is no daemon.
NAME=mpi; . "$(dirname "$0")/common.sh"
P=$OPT/mpi

# build FLAVOUR LIBRARY NAME_THAT_MPI4PY_LINKS_TO
build() {
    local program here=$P/$1
    mkdir -p "$here"/{bin,lib}
    for program in mpiexec mpirun mpicc; do
        printf '#!/bin/sh\nexec /usr/bin/%s "$@"\n' "$program.$1" >"$here/bin/$program"
    done
    ln -s /usr/lib/*-linux-gnu/"$2" "$here/lib/$3"
    cat >"$P/bin/with-$1" <<SH
#!/bin/sh
export PATH=$here/bin:\$PATH LD_LIBRARY_PATH=$here/lib MPI4PY_MPIABI=$1
exec "\$@"
SH
    chmod +x "$here"/bin/* "$P/bin/with-$1"
    "mpicc.$1" -o "$here/bin/mpi-hello" -x c - <<'C'
#include <mpi.h>
#include <stdio.h>
int main(int argc, char **argv) {
    int rank, size, sum;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    printf("%d %d %d\n", rank, size, sum);
    return MPI_Finalize();
}
C
}

apt_need gcc libc6-dev mpich libmpich-dev openmpi-bin libopenmpi-dev
if [[ ! -e $P/.done ]]; then
    rm -rf "$P"; mkdir -p "$P/bin"
    build mpich libmpich.so.12 libmpi.so.12
    build openmpi libmpi.so.40 libmpi.so.40
    touch "$P/.done"
fi

printf 'export PATH=%q:"$PATH" LD_LIBRARY_PATH=%q\n' "$P/bin:$P/mpich/bin" "$P/mpich/lib"
# The nodes share a few real cores, and have no network but loopback.
printf 'export %q\n' MPI4PY_MPIABI=mpich OMPI_MCA_mpi_yield_when_idle=1 OMPI_MCA_pml=ob1 \
    OMPI_MCA_btl=self,tcp OMPI_MCA_btl_tcp_if_include=lo OMPI_MCA_oob_tcp_if_include=lo \
    HYDRA_IFACE=lo UCX_TLS=self,sm
