/* Creates a shared file exclusively through MPI-IO, and prints the stripe size that it had as a hint. */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
	MPI_File file;
	MPI_Info info;
	char value[MPI_MAX_INFO_VAL + 1] = "unset";
	int rank, ranks, found;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	if (MPI_File_open(MPI_COMM_WORLD, argv[1], MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_WRONLY, MPI_INFO_NULL, &file) != MPI_SUCCESS)
		MPI_Abort(MPI_COMM_WORLD, 1);
	MPI_File_write_at_all(file, rank * sizeof rank, &rank, 1, MPI_INT, MPI_STATUS_IGNORE);
	MPI_File_get_info(file, &info);
	MPI_Info_get(info, "striping_unit", MPI_MAX_INFO_VAL, value, &found);
	if (rank == 0)
		printf("%d ranks, striping_unit %s\n", ranks, value);
	MPI_Info_free(&info);
	MPI_File_close(&file);
	return MPI_Finalize();
}
