// A coroutine that is resumed 11 times and sleeps 10 ms in ten of them. Once it has been resumed, clang still gives the
// hooks the return address from when it was created.
#include <unistd.h>

#include <coroutine>

struct Task {
    struct promise_type {
        Task get_return_object()
        {
            return {std::coroutine_handle<promise_type>::from_promise(*this)};
        }
        std::suspend_always initial_suspend()
        {
            return {};
        }
        std::suspend_always final_suspend() noexcept
        {
            return {};
        }
        void return_void()
        {
        }
        void unhandled_exception()
        {
        }
    };
    std::coroutine_handle<> handle;
};

__attribute__((noinline)) void slow_step()
{
    usleep(10000);
}

__attribute__((noinline)) Task job()
{
    for (int i = 0; i < 10; i++) {
        slow_step();
        co_await std::suspend_always{};
    }
}

// Without a task, it creates one itself, so that the stale return address lies in this very function.
__attribute__((noinline)) void scheduler(Task task)
{
    if (!task.handle)
        task = job();
    while (!task.handle.done())
        task.handle.resume();
    task.handle.destroy();
}

int main(int count, char **)
{
    scheduler(count > 1 ? job() : Task{});
}
