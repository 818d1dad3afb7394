-- The stable surface of a recording, documented in docs/schema.md. Columns may be added; none is renamed or removed.

CREATE VIEW runs AS
SELECT id, started, ended, unix_time, own_cpu AS recorder_cpu, own_memory AS recorder_memory FROM run;

CREATE VIEW metadata AS
SELECT run, key, value FROM provenance;

CREATE VIEW processes AS
SELECT id, run, pid, parent_pid, parent, origin, name, executable, argv, started, ended, ending, status, cpu_time,
       cpu_hz, heap_interval, allocator, allocs, allocated, frees, peak, peak_time, peak_error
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

CREATE VIEW stacks AS
SELECT s.id, l.function, l.file, l.line, l.module,
       (WITH RECURSIVE up(next, folded) AS (
            SELECT s.id, NULL
            UNION ALL
            SELECT n.parent,
                   (SELECT group_concat(function, ';')
                    FROM (SELECT function FROM locations WHERE id = n.location ORDER BY inline_depth DESC))
                   || coalesce(';' || up.folded, '')
            FROM up JOIN stack n ON n.id = up.next AND n.parent < n.id)
        SELECT folded FROM up WHERE next = 0) AS folded
FROM stack s JOIN locations l ON l.id = s.location AND l.inline_depth = 0;

CREATE VIEW frames AS
WITH RECURSIVE up(stack, depth, next, location) AS (
    SELECT id, 0, parent, location FROM stack
    WHERE id IN (SELECT stack FROM keyframe
                 UNION SELECT stack FROM change WHERE id >= (SELECT checkpoint + 1 FROM keyframe_state) << 32)
    UNION ALL
    SELECT up.stack, up.depth + 1, n.parent, n.location FROM up JOIN stack n ON n.id = up.next AND n.parent < n.id)
SELECT up.stack, up.depth, l.inline_depth, l.function, l.file, l.line, l.module, l.address
FROM up JOIN locations l ON l.id = up.location;

CREATE VIEW changes AS
SELECT k.time, t.process, c.thread, nullif(c.phase, 0) AS repetition, c.stack,
       iif(p.cpu_hz IS NULL, NULL, c.cpu) AS cpu,
       iif(p.heap_interval IS NULL, NULL, c.allocs) AS allocs,
       iif(p.heap_interval IS NULL, NULL, c.allocated) AS allocated,
       iif(p.heap_interval IS NULL, NULL, c.frees) AS frees,
       iif(p.heap_interval IS NULL, NULL, c.freed) AS freed,
       iif(p.heap_interval IS NULL, NULL, c.allocated - c.freed) AS growth,
       iif(p.heap_interval IS NULL, NULL, c.temporary) AS temporary
FROM change c JOIN checkpoint k ON k.id = c.id >> 32 JOIN thread t ON t.id = c.thread
     JOIN process p ON p.id = t.process;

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
       c.allocated_var - c.freed_var AS live_variance
FROM (SELECT thread, phase, stack, sum(cpu) AS cpu, sum(cpu_samples) AS cpu_samples, sum(wall) AS wall,
             sum(wait) AS wait, sum(allocs) AS allocs, sum(allocated) AS allocated, sum(frees) AS frees,
             sum(freed) AS freed, sum(peak) AS peak, sum(temporary) AS temporary, sum(leaked) AS leaked,
             sum(mapped) AS mapped, sum(calls) AS calls, sum(self_time) AS self_time, sum(allocs_var) AS allocs_var,
             sum(allocated_var) AS allocated_var, sum(freed_var) AS freed_var
      FROM (SELECT * FROM keyframe
            UNION ALL SELECT * FROM change WHERE id >= (SELECT checkpoint + 1 FROM keyframe_state) << 32)
      GROUP BY thread, phase, stack) c
     JOIN thread t ON t.id = c.thread JOIN process p ON p.id = t.process JOIN process_sources o ON o.process = p.id
     LEFT JOIN phase h ON h.id = c.phase LEFT JOIN stack s ON s.id = c.stack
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
