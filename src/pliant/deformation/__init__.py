"""Flow fields over grids of cells: (rows, columns, 2), x first, in cells."""
