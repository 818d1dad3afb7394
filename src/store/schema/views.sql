-- The stable surface of a recording, documented in docs/schema.md. Columns may be added; none is renamed or removed.

CREATE VIEW runs AS
SELECT id, started, ended, unix_time, own_cpu AS recorder_cpu, own_memory AS recorder_memory FROM run;

CREATE VIEW metadata AS
SELECT run, key, value FROM provenance;

CREATE VIEW processes AS
SELECT id, run, pid, parent_pid, parent, origin, name, executable, argv, started, ended, ending, status, cpu_time,
       cpu_hz, heap_interval, allocator, allocs, allocated, frees, peak, peak_time, peak_error, title
FROM process;

CREATE VIEW threads AS
SELECT t.id, t.process, p.pid, t.tid, coalesce(t.name, p.name) AS name, t.started, t.ended, t.cpu_time
FROM thread t JOIN process p ON p.id = t.process;

CREATE VIEW repetitions AS
SELECT id, thread, name AS phase, repetition, iterations, started, ended, failure FROM phase;

CREATE VIEW notices AS
SELECT process, kind, affects, severity, count, message, remedy FROM notice;

CREATE VIEW modules AS
SELECT id, path, build_id, is_executable, symbols, hint FROM module;

CREATE VIEW functions AS
SELECT f.id, f.name, f.linkage, m.path AS module, s.path AS file, f.line
FROM function f LEFT JOIN module m ON m.id = f.module LEFT JOIN file s ON s.id = f.file;

-- The inner rtrim() leaves a path's directory, and so finds its base name.
CREATE VIEW locations AS
SELECT l.id, coalesce(r.depth, 0) AS inline_depth,
       coalesce(f.name, printf('%s+0x%x', substr(m.path, length(rtrim(m.path, replace(m.path, '/', ''))) + 1),
                               l.address - l.into_function)) AS function,
       s.path AS file, r.line, m.path AS module, l.address
FROM location l LEFT JOIN frame r ON r.location = l.id LEFT JOIN function f ON f.id = r.function
     LEFT JOIN file s ON s.id = r.file LEFT JOIN module m ON m.id = l.module;

-- `stacks` and `frames` walk from a stack to its root, one frame to a step. A step takes the next location of the same run
-- if there is one. Otherwise it finds the run that holds the parent, and enters it there. `stacks` takes names straight
-- from `frame` where it can, because ordering the rows of `locations` would start a sort at every step.
CREATE VIEW stacks AS
SELECT s.id, l.function, l.file, l.line, l.module,
       (WITH RECURSIVE up(location, callers, parent, folded) AS (
            SELECT s.location, s.callers, s.parent, NULL
            UNION ALL
            SELECT CASE WHEN r.id IS NULL THEN unicode(up.callers) WHEN r.id = up.parent THEN r.location
                        ELSE unicode(substr(r.callers, r.id - up.parent)) END,
                   iif(r.id IS NULL, substr(up.callers, 2), substr(r.callers, r.id - up.parent + 1)),
                   coalesce(r.parent, up.parent),
                   coalesce((SELECT group_concat(name, ';')
                             FROM (SELECT f.name FROM frame i JOIN function f ON f.id = i.function
                                   WHERE i.location = up.location ORDER BY i.depth DESC)),
                            (SELECT function FROM locations WHERE id = up.location))
                   || coalesce(';' || up.folded, '')
            FROM up LEFT JOIN stack_run r ON r.parent < up.parent AND r.id =
                 iif(up.callers = '' AND up.parent > 0, (SELECT min(id) FROM stack_run WHERE id >= up.parent), NULL)
            WHERE up.location IS NOT NULL)
        SELECT folded FROM up WHERE location IS NULL) AS folded
FROM stack_run s JOIN locations l ON l.id = s.location AND l.inline_depth = 0;

-- The LIMIT makes SQLite work out each location once, rather than for every frame that has it.
CREATE VIEW frames AS
WITH RECURSIVE up(stack, depth, location, callers, parent) AS (
    SELECT id, 0, location, callers, parent FROM stack_run
    WHERE id IN (SELECT s.value FROM batch b CROSS JOIN counts c ON c.id BETWEEN b.first AND b.last
                                             CROSS JOIN json_each(c.stacks) s
                 WHERE b.id < 1 << 32 OR b.id >= (SELECT checkpoint + 1 FROM keyframe_state) << 32)
    UNION ALL
    SELECT stack, depth + 1, unicode(callers), substr(callers, 2), parent FROM up WHERE callers != ''
    UNION ALL
    SELECT stack, depth + 1, iif(r.id = up.parent, r.location, unicode(substr(r.callers, r.id - up.parent))),
           substr(r.callers, r.id - up.parent + 1), r.parent
    FROM up CROSS JOIN stack_run r ON r.id = (SELECT min(id) FROM stack_run WHERE id >= up.parent)
    WHERE up.callers = '' AND up.parent > 0 AND r.parent < up.parent)
SELECT up.stack, up.depth, l.inline_depth, l.function, l.file, l.line, l.module, l.address
FROM up CROSS JOIN (SELECT * FROM locations LIMIT -1) l ON l.id = up.location;

-- These views name kinds and slots by the numbers that store/sources.h gives them.
CREATE VIEW changes AS
SELECT k.time, t.process, b.thread, nullif(b.phase, 0) AS repetition, CAST(s.value AS INTEGER) AS stack,
       CASE WHEN p.cpu_hz IS NULL THEN NULL WHEN kind = 0 THEN v0 ELSE 0 END AS cpu,
       CASE WHEN p.heap_interval IS NULL THEN NULL WHEN kind = 1 THEN v0 ELSE 0 END AS allocs,
       CASE WHEN p.heap_interval IS NULL THEN NULL WHEN kind = 1 THEN v1 ELSE 0 END AS allocated,
       CASE WHEN p.heap_interval IS NULL THEN NULL WHEN kind = 1 THEN v2 ELSE 0 END AS frees,
       CASE WHEN p.heap_interval IS NULL THEN NULL WHEN kind = 1 THEN v3 ELSE 0 END AS freed,
       CASE WHEN p.heap_interval IS NULL THEN NULL WHEN kind = 1 THEN v1 - v3 ELSE 0 END AS growth,
       CASE WHEN p.heap_interval IS NULL THEN NULL WHEN kind = 1 THEN v4 ELSE 0 END AS temporary,
       nullif(b.labels, 0) AS label_set
FROM batch b JOIN checkpoint k ON k.id = b.id >> 32 JOIN thread t ON t.id = b.thread JOIN process p ON p.id = t.process
     CROSS JOIN counts c ON c.id BETWEEN b.first AND b.last CROSS JOIN json_each(c.stacks) s
WHERE kind != 2;

CREATE VIEW counter_changes AS
SELECT time, process, thread, repetition, CAST(s.value AS INTEGER) AS stack, source, counter, gain AS value, label_set
FROM (SELECT k.time, t.process, b.thread, nullif(b.phase, 0) AS repetition, c.stacks, n.source, n.name AS counter,
             CASE n.slot WHEN 0 THEN v0 WHEN 1 THEN v1 WHEN 2 THEN v2 WHEN 3 THEN v3 WHEN 4 THEN v4 ELSE v5 END AS gain,
             nullif(b.labels, 0) AS label_set
      FROM batch b JOIN checkpoint k ON k.id = b.id >> 32 JOIN thread t ON t.id = b.thread
           JOIN counter n ON n.kind = b.kind CROSS JOIN counts c ON c.id BETWEEN b.first AND b.last) c
     CROSS JOIN json_each(c.stacks) s
WHERE gain;

-- A metric that the process did not record is NULL, not zero.
CREATE VIEW totals AS
SELECT t.process, p.pid, p.name AS command, c.thread, t.tid, coalesce(t.name, p.name) AS thread_name,
       nullif(c.phase, 0) AS repetition, h.name AS phase, h.failure IS NOT NULL AS failed,
       c.stack, l.function, l.file, l.line, l.module,
       iif(p.cpu_hz IS NULL, NULL, c.cpu) AS cpu,
       iif(p.cpu_hz IS NULL, NULL, c.cpu_samples) AS cpu_samples,
       iif(o.has_wall, c.wall, NULL) AS wall,
       iif(o.has_wall, c.wait, NULL) AS wait,
       iif(p.heap_interval IS NULL, NULL, c.allocs) AS allocs,
       iif(p.heap_interval IS NULL, NULL, c.allocated) AS allocated,
       iif(p.heap_interval IS NULL, NULL, c.frees) AS frees,
       iif(p.heap_interval IS NULL, NULL, c.freed) AS freed,
       iif(p.heap_interval IS NULL, NULL, c.allocated - c.freed) AS live,
       iif(p.heap_interval IS NULL, NULL, c.allocs - c.frees) AS live_blocks,
       iif(p.heap_interval IS NULL, NULL, c.peak) AS peak,
       iif(p.heap_interval IS NULL, NULL, c.temporary) AS temporary,
       iif(o.has_leaks, c.leaked, NULL) AS leaked,
       iif(p.heap_interval IS NULL, NULL, c.mapped) AS mapped,
       iif(o.has_calls, c.calls, NULL) AS calls,
       iif(o.has_calls, c.self_time, NULL) AS self_time,
       p.heap_interval > 1 AS estimated, c.allocs_var AS allocs_variance, c.allocated_var AS allocated_variance,
       c.allocated_var - c.freed_var AS live_variance, nullif(c.labels, 0) AS label_set
FROM (SELECT thread, phase, labels, CAST(s.value AS INTEGER) AS stack,
             coalesce(sum(v0) FILTER (WHERE kind = 0), 0) AS cpu,
             coalesce(sum(v1) FILTER (WHERE kind = 0), 0) AS cpu_samples,
             coalesce(sum(v0) FILTER (WHERE kind = 3), 0) AS wall,
             coalesce(sum(v1) FILTER (WHERE kind = 3), 0) AS wait,
             coalesce(sum(v0) FILTER (WHERE kind = 1), 0) AS allocs,
             coalesce(sum(v1) FILTER (WHERE kind = 1), 0) AS allocated,
             coalesce(sum(v2) FILTER (WHERE kind = 1), 0) AS frees,
             coalesce(sum(v3) FILTER (WHERE kind = 1), 0) AS freed,
             coalesce(sum(v5) FILTER (WHERE kind = 1), 0) AS peak,
             coalesce(sum(v4) FILTER (WHERE kind = 1), 0) AS temporary,
             coalesce(sum(v0) FILTER (WHERE kind = 4), 0) AS leaked,
             coalesce(sum(v0) FILTER (WHERE kind = 5), 0) AS mapped,
             coalesce(sum(v0) FILTER (WHERE kind = 6), 0) AS calls,
             coalesce(sum(v1) FILTER (WHERE kind = 6), 0) AS self_time,
             coalesce(sum(v0) FILTER (WHERE kind = 2), 0) AS allocs_var,
             coalesce(sum(v1) FILTER (WHERE kind = 2), 0) AS allocated_var,
             coalesce(sum(v3) FILTER (WHERE kind = 2), 0) AS freed_var
      FROM batch b CROSS JOIN counts c ON c.id BETWEEN b.first AND b.last CROSS JOIN json_each(c.stacks) s
      WHERE b.id < 1 << 32 OR b.id >= (SELECT checkpoint + 1 FROM keyframe_state) << 32
      GROUP BY thread, phase, labels, stack) c
     JOIN thread t ON t.id = c.thread JOIN process p ON p.id = t.process JOIN process_sources o ON o.process = p.id
     LEFT JOIN phase h ON h.id = c.phase LEFT JOIN stack_run s ON s.id = c.stack
     LEFT JOIN locations l ON l.id = s.location AND l.inline_depth = 0;

CREATE VIEW timeline AS
SELECT k.time, r.process, r.cpu_time, r.allocs, r.allocated, r.live, r.live_blocks, r.rss
FROM reading r JOIN checkpoint k ON k.id = r.checkpoint;

-- What each process recorded.
CREATE VIEW process_sources AS
SELECT p.id AS process, p.cpu_hz IS NOT NULL AS has_cpu,
       EXISTS (SELECT 1 FROM provenance
               WHERE run = p.run AND key = 'setting.wall' AND CAST(value AS INTEGER) > 0) AS has_wall,
       p.heap_interval IS NOT NULL AS has_heap,
       EXISTS (SELECT 1 FROM leak_scan WHERE process = p.id AND outcome IN ('complete', 'incomplete')) AS has_leaks,
       p.heap_interval IS NOT NULL AS has_mapped,
       EXISTS (SELECT 1 FROM trace_process WHERE process = p.id) AS has_calls
FROM process p;
