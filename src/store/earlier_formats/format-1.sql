-- Shows a recording of format 1 as today's tables. The reader runs this on each connection to such a file, outside any
-- transaction. TEMP views live in memory, so the file stays as it is. Its own views never see them, and go on reading
-- its own tables. An upgrade copies today's tables from these views.
--
-- Only tables whose contents moved stand here. The reader shows any other new table as empty, and a new column as its
-- default value.

CREATE TEMP VIEW stack_run AS
SELECT id, parent, location, '' AS callers FROM main.stack;

-- Stands for `batch` joined with `counts`. Each row is a batch of its own, of one kind that has every counter. The
-- CAST gives both halves the same column types, without which SQLite would read every column of each row.
CREATE TEMP VIEW batch_with_counts (id, kind, thread, phase, stacks, v0, v1, v2, v3, v4, v5, v6, v7, v8, v9, v10, v11,
                                    v12, v13, v14, v15, v16, v17, v18) AS
SELECT CAST(0 AS INTEGER), 0, thread, phase, stack, cpu, cpu_samples, allocs, allocated, frees, freed, temporary, peak,
       leaked, mapped, wall, wait, wall_samples, calls, self_time, allocs_var, allocated_var, frees_var, freed_var
FROM main.keyframe
UNION ALL
SELECT id, 0, thread, phase, stack, cpu, cpu_samples, allocs, allocated, frees, freed, temporary, peak, leaked, mapped,
       wall, wait, wall_samples, calls, self_time, allocs_var, allocated_var, frees_var, freed_var
FROM main.change;

CREATE TEMP VIEW counter AS
SELECT column1 AS name, NULL AS source, 0 AS kind, column2 AS slot
FROM (VALUES ('cpu', 0), ('cpu_samples', 1), ('allocs', 2), ('allocated', 3), ('frees', 4), ('freed', 5),
             ('temporary', 6), ('peak', 7), ('leaked', 8), ('mapped', 9), ('wall', 10), ('wait', 11),
             ('wall_samples', 12), ('calls', 13), ('self_time', 14), ('allocs_var', 15), ('allocated_var', 16),
             ('frees_var', 17), ('freed_var', 18));
