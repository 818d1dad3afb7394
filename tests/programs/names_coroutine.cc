// A coroutine whose body runs when another function resumes it.
#include <coroutine>
#include <cstdlib>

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
    std::coroutine_handle<promise_type> handle;
};

void *volatile kept;

namespace app
{
__attribute__((noinline)) Task render(int count)
{
    for (int i = 0; i < count; i++) {
        kept = std::malloc(8);
        std::free(kept);
    }
    co_return;
}
} // namespace app

int main()
{
    Task task = app::render(1000);
    task.handle.resume();
    task.handle.destroy();
}
